"""Whatever user code prints goes to the engine as log lines, in order with everything else."""

import io
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from ._channel import Channel
from ._modules import Modules
from ._table import PuppiError

MOST_FRAMES = 30
# Where a package's name is not that of its module.
PACKAGES = {
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
    "PIL": "pillow",
    "cv2": "opencv-python",
    "bs4": "beautifulsoup4",
    "dateutil": "python-dateutil",
    "dotenv": "python-dotenv",
}


class _Log(io.RawIOBase):
    def __init__(self, channel: Channel, level: str, file: int) -> None:
        self._channel, self._level, self._file, self._pending = channel, level, file, b""

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._file

    def write(self, given: Any) -> int:
        if not self._channel.is_in_worker():
            return os.write(self._file, given)
        lines, ending, self._pending = (self._pending + bytes(given)).rpartition(b"\n")
        if ending:
            self._channel.send({"type": "log", "level": self._level, "message": lines.decode(errors="replace")})
        return len(given)

    def finish(self) -> None:
        if self._pending:
            self.write(b"\n")


def capture_output(channel: Channel) -> Callable[[], None]:
    """Returns a function that logs what was printed with no line break after it."""
    logs = _Log(channel, "info", 1), _Log(channel, "warn", 2)
    sys.stdout, sys.stderr = (io.TextIOWrapper(log, "utf-8", "replace", write_through=True) for log in logs)  # type: ignore[type-var]

    def flush() -> None:
        for log in logs:
            log.finish()

    return flush


def describe_error(error: BaseException, modules: Modules, depth: int = 0) -> str:
    """An error with its causes, and only the frames that are the user's to read, innermost first."""
    frames = [
        (path, frame.lineno, frame.name, frame.line)
        for frame in reversed(traceback.extract_tb(error.__traceback__))
        if (path := modules.path_of(frame.filename))
    ]
    summary = f"{type(error).__name__}: {error}".removesuffix(": ").removeprefix(f"{PuppiError.__name__}: ")
    if isinstance(error, SyntaxError) and error.filename:
        summary = f"{type(error).__name__}: {error.msg}"
        frames.insert(
            0, (os.path.relpath(error.filename, modules.code), error.lineno, "<module>", (error.text or "").strip())
        )
    elif isinstance(error, SystemExit):
        summary = f"Python exited with code {error.code or 0} before the code had finished"
    lines = [summary.replace(modules.code + "/", "")]
    for path, number, name, line in frames[:MOST_FRAMES]:
        lines += [f'  File "{path}", line {number}, in {name}', *([f"    {line}"] if line else [])]
    if (
        isinstance(error, ModuleNotFoundError)
        and (name := (error.name or "").partition(".")[0])
        and name not in sys.modules
    ):
        lines.append(f"if it is a package, install it: {sys.executable} -m pip install {PACKAGES.get(name, name)}")
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    causes = (
        [*getattr(error, "exceptions", ())[:3], cause] if type(error).__name__.endswith("ExceptionGroup") else [cause]
    )
    lines += [f"caused by {describe_error(own, modules, depth + 1)}" for own in causes if own and depth < 4]
    return "\n".join(lines)
