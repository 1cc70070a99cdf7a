"""The assets that the project has declared, and where."""

from __future__ import annotations

import sys
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Callable

    from typing_extensions import Unpack

    from ._context import RunContext
    from ._options import DestinationOptions, ModelOptions, SourceOptions

PRODUCERS = ("run", "sql", "file", "postgres")


class Site(NamedTuple):
    file: str
    line: int
    is_top_level: bool


class Asset:
    """A declared asset. Pass it to `ctx.input`, `deps` or `from_` in place of its key."""

    def __init__(self, role: str, options: dict[str, Any]) -> None:
        self.key: str = options["key"]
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


def source(*, key: str, **options: Unpack[SourceOptions]) -> Asset:
    """Declares an asset that brings data in. Every run builds it. With no `file`, `postgres` or `sql`, it decorates a function."""
    return Asset("source", {"key": key, **options})


def model(*, key: str, **options: Unpack[ModelOptions]) -> Asset:
    """Declares an asset made from other assets. With no `sql`, it decorates a function."""
    return Asset("model", {"key": key, **options})


def destination(*, key: str, from_: str | Asset, **options: Unpack[DestinationOptions]) -> None:
    """Declares a delivery of an asset's published rows."""
    Asset("destination", {"key": key, "from_": from_, **options})


def env(name: str) -> Env:
    """Refers to a variable in the environment or `.env`. Only its name is deployed, so use it for secrets."""
    return Env(name)


def key_of(asset: object) -> str:
    if isinstance(asset, Asset):
        return asset.key
    if not isinstance(asset, str):
        raise TypeError(f"ctx.input takes an asset or its key, not {asset!r}")
    return asset


def _copied(value: Any) -> Any:
    if type(value) is dict:
        return {name: _copied(inner) for name, inner in value.items()}
    return [_copied(item) for item in value] if type(value) is list else value


def _sites(frame: FrameType | None) -> list[Site]:
    """The calls that led here, innermost first."""
    sites = []
    while frame:
        sites.append(Site(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name == "<module>"))
        frame = frame.f_back
    return sites
