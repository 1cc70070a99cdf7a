"""Emitted rows into frames for the engine, which does the observing."""

import io
import pickle
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from . import _frames
from ._values import PLAIN, Unstorable, limits, members, tagged

BATCH_BYTES = 1 << 20
STRETCH_ROWS = 512
FEW_ROWS = 8
PROGRESS_SECONDS = 0.2

Send = Callable[[dict[str, Any], Sequence[Any]], None]


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        raise Unstorable


def _by_column(rows: list[dict[Any, Any]]) -> object:
    """Rows that all have the same keys cross as a list for each key, which is less work on both sides."""
    names = rows[0]
    if len(rows) < FEW_ROWS or set(map(type, names)) != {str} or sum(map(len, rows)) != len(rows) * len(names):
        return rows
    try:
        return {name: [row[name] for row in rows] for name in names}
    except KeyError:
        return rows


class Encoder:
    def __init__(self, send: Send) -> None:
        self.rows = 0
        self._send, self._sent, self._told_at = send, 0, 0.0
        self._lock = threading.RLock()
        self._buffer = io.BytesIO()
        self._pickler = _PlainPickler(self._buffer, 5)
        self._pickler.fast = True
        # Rows are pickled as they are until one has a value that is not plain data.
        self._is_tagged = False
        self._empty_frame: _frames.Slice | None = None

    def add(self, given: Any) -> None:
        """Takes a row, a data frame, or any number of those."""
        with self._lock:
            if type(given) is dict:
                self._add_rows([given])
            elif type(given) is list and set(map(type, given)) == {dict}:
                for start in range(0, len(given), STRETCH_ROWS):
                    self._add_rows(given[start : start + STRETCH_ROWS])
            elif _frames.is_frame(given):
                self._add_frame(given)
            elif (row := members(given)) is not None:
                self._add_rows([dict(row)])
            elif isinstance(given, Iterable) and not isinstance(given, str | bytes):
                for item in given:
                    self.add(item)
            else:
                raise TypeError(f"row {self.rows + 1}: a row must be a dict, and not {type(given).__name__}")

    def finish(self) -> None:
        self._flush()
        # The types of a frame with no rows are often mere defaults, so they count only where there are no others.
        if self.rows == 0 and self._empty_frame is not None:
            self._send_slice(self._empty_frame)

    def _add_rows(self, rows: list[dict[Any, Any]]) -> None:
        start = self._buffer.tell()
        if not self._is_tagged:
            try:
                self._pickler.dump(_by_column(rows))
            except (Unstorable, ValueError, RecursionError):
                self._cut(start)
                self._flush()
                self._is_tagged, start = True, 0
        if self._is_tagged:
            self._pickler.dump(_by_column(self._tagged(rows)))
        end = self._buffer.tell()
        if end - start > limits["rowBytes"]:
            self._cut(start)
            if len(rows) == 1:
                raise ValueError(
                    f"row {self.rows + 1} is larger than {limits['rowBytes'] >> 20} MiB, which is the limit"
                )
            for row in rows:
                self._add_rows([row])
            return
        self.rows += len(rows)
        if end >= BATCH_BYTES:
            self._flush()
        elif (now := time.monotonic()) > self._told_at + PROGRESS_SECONDS:
            self._told_at = now
            self._send({"type": "progress", "rows": self.rows}, [])

    def _tagged(self, rows: list[dict[Any, Any]]) -> list[dict[Any, Any]]:
        done: list[dict[Any, Any]] = []
        for row in rows:
            copy = row.copy() if PLAIN.issuperset(map(type, row)) else {tagged(name): row[name] for name in row}
            for name, value in copy.items():
                if type(value) not in PLAIN:
                    try:
                        copy[name] = tagged(value)
                    except Unstorable as error:
                        place = f'row {self.rows + len(done) + 1}, column "{name}"'
                        raise TypeError(f"{place}: {error} cannot be stored") from None
            done.append(copy)
        return done

    def _cut(self, length: int) -> None:
        self._buffer.seek(length)
        self._buffer.truncate()

    def _flush(self) -> None:
        if self._buffer.tell():
            cells = {"before": self._sent, "tagged": self._is_tagged}
            self._send({"type": "emit", "cells": cells}, [self._buffer.getvalue()])
            self._cut(0)
            self._sent = self.rows

    def _add_frame(self, frame: object) -> None:
        self._flush()
        for part in _frames.slices(frame):
            if part.rows:
                self._send_slice(part)
            else:
                self._empty_frame = part

    def _send_slice(self, part: _frames.Slice) -> None:
        if part.loose:
            rows = [dict(zip(part.loose, values, strict=True)) for values in zip(*part.loose.values(), strict=True)]
            self._pickler.dump(self._tagged(rows))
        cells = {
            "before": self.rows,
            "tagged": True,
            "arrow": len(part.arrow),
            "names": part.names,
            "pandas": part.is_pandas,
        }
        self._send({"type": "emit", "cells": cells}, [part.arrow, self._buffer.getvalue()])
        self._cut(0)
        self._sent = self.rows = self.rows + part.rows
