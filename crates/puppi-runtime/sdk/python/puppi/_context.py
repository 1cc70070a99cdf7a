"""What a function gets as `ctx`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict

from ._table import Row, Table, quoted

if TYPE_CHECKING:
    import threading
    from collections.abc import Sequence
    from datetime import datetime

    from ._call import Call


class Input:
    """A declared asset, as `ctx.input` takes it."""

    key: str


def key_of(asset: object) -> str:
    if isinstance(asset, Input):
        return asset.key
    if not isinstance(asset, str):
        raise TypeError(f"ctx.input takes an asset or its key, not {asset!r}")
    return asset


class _Result(TypedDict):
    result: Literal["pass", "fail"]


class Verdict(_Result, total=False):
    """What a custom check returns."""

    detail: str | None


class Partition(NamedTuple):
    """One hour, day or month. `to` is the first moment after it."""

    name: str
    from_: datetime
    to: datetime


class Context:
    """What an asset's function and its custom checks can both do."""

    def __init__(self, call: Call) -> None:
        self._call = call

    def input(self, asset: str | Input) -> Table:
        """Another asset, as it was published when this attempt began. A literal key or an `Input` also declares the dependency."""
        key = key_of(asset)
        if key not in self._call.inputs:
            raise ValueError(
                f'"{key}" is not a declared input; write its key as a literal in ctx.input, or add it to deps'
            )
        return self._call.table(key)

    def query(self, sql: str, params: Sequence[object] = ()) -> Table:
        """Read-only SQL over this asset's inputs, which runs when it is read. `params` are bound to `$1`, `$2` and so on."""
        if not isinstance(sql, str) or not isinstance(params, list | tuple):
            raise TypeError("ctx.query takes SQL text and a list")
        return self._call.query(sql, params)

    def log(self, message: object, level: Literal["debug", "info", "warn", "error"] = "info") -> None:
        """Adds a line to the attempt's log, as `print` does."""
        self._call.log(str(message), level)

    def env(self, name: str, fallback: str | None = None) -> str:
        """A variable from the environment or `.env`, whose value is masked in logs and errors."""
        value = self._call.variable(name)
        if value is None and fallback is None:
            raise LookupError(f"{name} is not set in the environment or in .env")
        return value if value is not None else fallback or ""

    @property
    def signal(self) -> threading.Event:
        """Set when the run is cancelled or the attempt times out. The process is killed half a second later."""
        return self._call.aborted


class RunContext(Context):
    def __init__(self, call: Call, cursor_from: Any, latest: Table | None, partition: Partition | None) -> None:
        super().__init__(call)
        self.cursor_from = cursor_from
        """The greatest published value of the asset's `cursor` column, or None on the first run."""
        self.latest = latest
        """The rows that this asset has published, or None when it is built from nothing."""
        self._partition = partition

    @property
    def partition(self) -> Partition:
        """The partition to build."""
        if not self._partition:
            raise LookupError("ctx.partition is only for an asset that declares `partition`")
        return self._partition

    def emit(self, rows: object) -> None:
        """Writes a row, a list of rows or a data frame. Bad values are not rejected here, since the checks run after the write."""
        self._call.emit(rows)


class CheckContext(Context):
    def __init__(self, call: Call, output: Table) -> None:
        super().__init__(call)
        self.output = output
        """The rows that were written, as a table."""
        self._rows: Sequence[Row] | None = None

    @property
    def rows(self) -> Sequence[Row]:
        """The rows that were written, as `output.rows()` gives them."""
        if self._rows is None:
            self._rows = self.output.rows()
        return self._rows


class SqlContext:
    """SQL text is fixed at deploy, so this context can only name tables."""

    def __init__(self, key: str, asked: list[str]) -> None:
        self._asked = asked
        self.output = quoted(f"{key}@output")
        """In a rule, the SQL name of the rows that are being checked."""
        self.latest = quoted(f"{key}@latest")
        """The SQL name of the rows that this asset has published."""

    def input(self, asset: str | Input) -> str:
        """The quoted SQL name of another asset. It declares the dependency."""
        self._asked.append(key_of(asset))
        return quoted(key_of(asset))
