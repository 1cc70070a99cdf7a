"""Reading rows, in an attempt or in a notebook."""

from __future__ import annotations

import importlib
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from ._values import READERS

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

Row = dict[str, Any]

MOST_IN_A_LIST = 100_000


class PuppiError(Exception):
    """A query or a read that puppi refused."""


class Page(NamedTuple):
    cells: dict[str, Any]
    body: bytes


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def package(name: str, needed_for: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{needed_for} needs {name}", name=name) from (error if error.name != name else None)


class Table:
    """An asset's rows, or a query's. In an f-string it is its name in SQL."""

    def __init__(self, name: str, pages: Callable[[bool], Iterator[Page]]) -> None:
        self._name, self._pages = name, pages

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"Table({self._name})"

    def __iter__(self) -> Iterator[Row]:
        return itertools.chain.from_iterable(self.batches())

    def batches(self) -> Iterator[list[Row]]:
        """Streams the rows in order, a few thousand at a time."""
        return filter(None, map(_dicts, self._pages(False)))

    def rows(self) -> Sequence[Row]:
        """The rows in order, as a list. More than 100,000 of an input are a read-only view, which holds one batch at a time."""
        return list(self)

    def to_arrow(self) -> pyarrow.Table:
        """Loads all the rows."""
        return self._reader("to_arrow").read_all()

    def to_polars(self) -> polars.DataFrame:
        """Loads all the rows."""
        library = package("polars", "to_polars")
        frames = [library.read_ipc_stream(page.body) for page in self._pages(True)]
        frame: polars.DataFrame = library.concat(frames)
        # Arrow's mark on JSON text would keep Polars' functions on strings from taking it.
        marked = [name for name, kind in frame.schema.items() if type(kind).__name__ == "Extension"]
        return frame.with_columns(library.col(marked).ext.storage()) if marked else frame

    def to_pandas(self) -> pandas.DataFrame:
        """Loads all the rows. Integers and booleans with nulls get pandas' nullable types, so that they stay exact."""
        library, table = package("pandas", "to_pandas"), self._reader("to_pandas").read_all()
        for place, column in enumerate(table.columns):
            if storage := getattr(column.type, "storage_type", None):
                table = table.set_column(place, table.column_names[place], column.cast(storage))
        frame: pandas.DataFrame = table.to_pandas()
        for place, column in enumerate(table.columns):
            kind = {"int64": library.Int64Dtype(), "bool": library.BooleanDtype()}.get(str(column.type))
            if kind and column.null_count:
                frame.isetitem(place, kind.__from_arrow__(column))
            elif column.type.num_fields:
                # pandas would make floats of the integers in a list that has a null.
                frame.isetitem(place, library.Series(column.to_pylist(), dtype=object))
        return frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Streams the rows to DuckDB, or to any other reader of Arrow."""
        return self._reader("reading a table as a stream").__arrow_c_stream__(requested_schema)

    def _reader(self, needed_for: str) -> pyarrow.RecordBatchReader:
        arrow = package("pyarrow", needed_for)
        streams = (arrow.ipc.open_stream(page.body) for page in self._pages(True))
        first = next(streams)
        batches = itertools.chain(first, itertools.chain.from_iterable(streams))
        reader: pyarrow.RecordBatchReader = arrow.RecordBatchReader.from_batches(first.schema, batches)
        return reader


class StoredTable(Table):
    """One write of an asset."""

    def __init__(self, name: str, pages: Callable[[bool], Iterator[Page]], count: Callable[[], int]) -> None:
        super().__init__(name, pages)
        self._count = count

    def rows(self) -> Sequence[Row]:
        length = self._count()
        return list(self) if length <= MOST_IN_A_LIST else _Rows(self, length)


def _dicts(page: Page) -> list[Row]:
    columns, names = json.loads(page.body), [name for name, _ in page.cells["columns"]]
    for place, (_, kind) in enumerate(page.cells["columns"]):
        if read := READERS.get(kind):
            columns[place] = [None if value is None else read(value) for value in columns[place]]
    if not names:
        return [{} for _ in range(page.cells["rows"])]
    return list(map(dict, map(zip, itertools.repeat(names), zip(*columns, strict=True))))


class _Rows(Sequence[Row]):
    def __init__(self, table: Table, length: int) -> None:
        self._table, self._length = table, length
        self._batches, self._start, self._batch = table.batches(), 0, list[Row]()

    def __iter__(self) -> Iterator[Row]:
        return iter(self._table)

    def __reversed__(self) -> Iterator[Row]:
        return reversed(list(self._table))

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, at: int) -> Row: ...
    @overload
    def __getitem__(self, at: slice) -> list[Row]: ...
    def __getitem__(self, at: int | slice) -> Row | list[Row]:
        found = range(len(self))[at]
        if isinstance(found, range):
            rows = [self[place] for place in sorted(found)]
            return rows if found.step > 0 else rows[::-1]
        if found < self._start:
            self._batches, self._start, self._batch = self._table.batches(), 0, []
        while found >= self._start + len(self._batch):
            self._start, self._batch = self._start + len(self._batch), next(self._batches)
        return self._batch[found - self._start]
