"""One call of a user's function, and its way to the engine."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from . import _reads
from ._channel import Channel
from ._emit import Encoder
from ._table import Page, StoredTable, Table, quoted

UNFINISHED = "the function returned before its work was done"


class Call:
    """What one function's `ctx` can do, until that function has returned."""

    def __init__(self, channel: Channel, inputs: list[str]) -> None:
        self.inputs, self.aborted = inputs, channel.aborted
        self.encoder = Encoder(channel.send)
        self.last_emitted: object = None
        self.is_open = True
        # Code that catches a failed emit must not publish the rest as if it were whole.
        self.fault: BaseException | None = None
        self._channel = channel

    def _check_open(self) -> None:
        if not self.is_open:
            self.fault = self.fault or RuntimeError(f"{UNFINISHED}: it used its ctx afterwards")
            raise self.fault

    def emit(self, rows: object) -> None:
        self._check_open()
        self.last_emitted = rows
        try:
            self.encoder.add(rows)
        except BaseException as error:
            self.fault = self.fault or error
            raise

    def _pages(self, opening: dict[str, Any], body: Sequence[Any] = ()) -> Callable[[bool], Iterator[Page]]:
        def read(as_arrow: bool) -> Iterator[Page]:
            self._check_open()
            return self._channel.pages({**opening, "arrow": as_arrow}, body)

        return read

    def table(self, name: str, length: int | None = None) -> Table:
        count = lambda: int(self.query(f"select count(*) as n from {quoted(name)}", ()).rows()[0]["n"])
        return StoredTable(quoted(name), self._pages({"table": name}), count if length is None else lambda: length)

    def query(self, sql: str, params: Sequence[object]) -> Table:
        frames: list[tuple[dict[str, Any], Sequence[Any]]] = []
        encoder = Encoder(lambda header, body: frames.append((header, body)))
        encoder.add({str(place): value for place, value in enumerate(params)})
        encoder.finish()
        header, body = frames[-1]
        return Table(f"({sql}\n)", self._pages({"sql": sql, "cells": header["cells"]}, body))

    def log(self, message: str, level: str) -> None:
        level = {"warning": "warn"}.get(level, level)
        self._channel.send(
            {"type": "log", "level": level if level in ("debug", "warn", "error") else "info", "message": message}
        )

    def variable(self, name: str) -> str | None:
        self._check_open()
        _reads.variables.add(name)
        return self._channel.ask({"type": "env", "name": name}).get("value")
