"""The assets that the project has declared, and where."""

from __future__ import annotations

import sys
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from ._context import Input

if TYPE_CHECKING:
    from collections.abc import Callable

    from ._context import RunContext

PRODUCERS = ("run", "sql", "file", "postgres")


class Site(NamedTuple):
    file: str
    line: int
    is_top_level: bool


class Asset(Input):
    """A declared asset. Pass it to `ctx.input`, `deps` or `from_` in place of its key."""

    def __init__(self, role: str, options: dict[str, Any]) -> None:
        self.key = options["key"]
        self._role = role
        # A loop may declare from dicts that it keeps changing.
        self._options: dict[str, Any] = _copied(options)
        self._sites = [_sites(sys._getframe())]
        declared.append(self)

    def __call__(self, run: Callable[[RunContext], object], /) -> Asset:
        """As a decorator, makes a function the asset's `run`, and its docstring the description."""
        if any(self._options.get(name) is not None for name in PRODUCERS):
            raise TypeError(f'"{self.key}" is an asset, and not a function; read its rows with ctx.input')
        self._options["run"] = run
        self._sites.append(_sites(sys._getframe()))
        if type(run).__name__ == "function" and run.__doc__:
            self._options.setdefault("description", " ".join(run.__doc__.split()))
        return self

    def __repr__(self) -> str:
        return f"Asset({self.key!r})"


class Env:
    """A variable from the environment or `.env`, read when it is needed."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __str__(self) -> str:
        raise TypeError(
            f'env("{self.name}") has no value in a declaration; give it whole, or use ctx.env in a function'
        )


declared: list[Asset] = []


def _copied(value: Any) -> Any:
    if type(value) is dict:
        return {name: _copied(inner) for name, inner in value.items()}
    return [_copied(item) for item in value] if type(value) is list else value


def _sites(frame: FrameType | None) -> list[Site]:
    """The calls that led here, innermost first. Only a deploy needs them."""
    sites = []
    while frame and "puppi._analysis" in sys.modules:
        sites.append(Site(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name == "<module>"))
        frame = frame.f_back
    return sites
