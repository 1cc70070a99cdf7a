"""What preparing a tool gives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..answers import Stored
from ..process import Command


@dataclass(frozen=True)
class Project:
    build: Command  # Builds every asset again, whatever is already stored.
    stored: Callable[[], Stored]


def write(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
