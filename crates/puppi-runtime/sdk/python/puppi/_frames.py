"""Data frames, cut into slices for the engine.

A column crosses as Arrow where that changes none of its values. Any other crosses value by value, as dicts do, so that a bad
value is kept as it is.
"""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from ._table import Table, package
from ._values import limits

SLICE_BYTES = 4 << 20
SLICE_ROWS = 1 << 16
LOOSE_ROWS = 1 << 13


class Slice(NamedTuple):
    rows: int
    names: list[str]
    arrow: Any
    loose: dict[str, list[Any]]
    is_pandas: bool = False


def _is(value: object, module: str, *kinds: str) -> bool:
    return module in sys.modules and isinstance(value, tuple(getattr(sys.modules[module], kind) for kind in kinds))


def is_frame(value: object) -> bool:
    if isinstance(value, Table) or _is(value, "polars", "LazyFrame") or _is(value, "pandas", "DataFrame"):
        return True
    return hasattr(type(value), "__arrow_c_stream__") or _is(value, "duckdb", "DuckDBPyConnection")


def slices(frame: Any) -> Iterator[Slice]:
    if isinstance(frame, Table):
        return (Slice(page.cells["rows"], page.cells["names"], page.body, {}) for page in frame._pages(True))
    if _is(frame, "polars", "DataFrame", "LazyFrame", "Series"):
        return _of_polars(frame)
    if _is(frame, "pandas", "DataFrame", "Series"):
        return _of_pandas(frame if frame.ndim == 2 else frame.to_frame())
    arrow = package("pyarrow", f"writing a {type(frame).__name__}")
    if _is(frame, "duckdb", "DuckDBPyConnection"):
        return _of_arrow(frame.to_arrow_reader() if hasattr(frame, "to_arrow_reader") else frame.fetch_record_batch())
    return _of_arrow(arrow.RecordBatchReader.from_stream(frame))


def _checked(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f'the frame has two columns named "{repeated}"; rename one of them')
    return names


def _cut(rows: int, size: int, has_loose: bool, encode: Any, start: int = 0) -> Iterator[Slice]:
    """`encode` gives the slice of some rows from a row on. A slice that turns out too large is cut again."""
    step = max(1, min(LOOSE_ROWS if has_loose else SLICE_ROWS, rows * SLICE_BYTES // max(size, 1)))
    for first in range(start, start + max(rows, 1), step):
        part = encode(first, min(step, start + rows - first))
        if len(part.arrow) <= limits["rowBytes"]:
            yield part
        elif part.rows > 1:
            yield from _cut(part.rows, len(part.arrow), has_loose, encode, first)
        else:
            raise ValueError(f"a row is larger than {limits['rowBytes'] >> 20} MiB, which is the limit")


def _of_polars(frame: Any) -> Iterator[Slice]:
    polars = sys.modules["polars"]
    frame = frame.collect() if _is(frame, "polars", "LazyFrame") else frame
    frame = frame.to_frame() if _is(frame, "polars", "Series") else frame
    loose = [name for name, kind in frame.schema.items() if "Int128" in str(kind) or kind == polars.Object]
    typed, names, level = frame.drop(loose) if loose else frame, frame.columns, polars.CompatLevel.oldest()

    def encode(start: int, rows: int) -> Slice:
        arrow = typed.slice(start, rows).write_ipc_stream(None, compat_level=level).getbuffer() if typed.width else b""
        return Slice(rows, names, arrow, {name: frame[name].slice(start, rows).to_list() for name in loose})

    return _cut(frame.height, typed.estimated_size(), bool(loose), encode)


def _stream(batch: Any) -> Any:
    arrow = sys.modules["pyarrow"]
    sink = arrow.BufferOutputStream()
    with arrow.ipc.new_stream(sink, batch.schema) as writer:
        writer.write(batch)
    return sink.getvalue()


def _of_arrow(reader: Any) -> Iterator[Slice]:
    arrow, names = sys.modules["pyarrow"], _checked(reader.schema.names)
    loose = [
        field.name
        for field in reader.schema
        if getattr(field.type, "extension_name", "") in ("arrow.uuid", "arrow.bool8")
    ]
    # A slice of views would take the text of all the rows along.
    flat = {"string_view": arrow.large_string(), "binary_view": arrow.large_binary()}
    typed = arrow.schema(
        [own.with_type(flat.get(str(own.type), own.type)) for own in reader.schema if own.name not in loose]
    )

    def of_batch(batch: Any) -> Iterator[Slice]:
        def encode(start: int, rows: int) -> Slice:
            part = batch.slice(start, rows)
            kept = part.select(typed.names)
            stream = _stream(kept if kept.schema == typed else kept.cast(typed)) if typed.names else b""
            return Slice(rows, names, stream, {name: part[name].to_pylist() for name in loose})

        return _cut(batch.num_rows, batch.nbytes, bool(loose), encode)

    yield from of_batch(reader.schema.empty_table())
    for batch in reader:
        yield from of_batch(batch)


def _of_pandas(frame: Any) -> Iterator[Slice]:
    indexes = [
        (place, frame.index.get_level_values(place)) for place, name in enumerate(frame.index.names) if name is not None
    ]
    # `set_index(drop=False)` leaves the same values in a column.
    levels = [
        place for place, own in indexes if own.name not in frame.columns or not own.equals(type(own)(frame[own.name]))
    ]
    frame = frame.reset_index(level=levels, allow_duplicates=True) if levels else frame
    parts = [name if isinstance(name, tuple) else [name] for name in frame.columns]
    names = _checked(["_".join(str(part) for part in own if part != "") for own in parts])
    columns = {name: frame.iloc[:, place] for place, name in enumerate(names)}
    typed = {name: array for name, column in columns.items() if (array := _typed(column)) is not None}
    loose = {name: column for name, column in columns.items() if name not in typed}
    table = sys.modules["pyarrow"].table(typed) if typed else None

    def values(column: Any) -> list[Any]:
        return [
            None if missing else value for value, missing in zip(column.tolist(), column.isna().tolist(), strict=True)
        ]

    def encode(start: int, rows: int) -> Slice:
        stream = _stream(table.slice(start, rows)) if table is not None else b""
        return Slice(
            rows, names, stream, {name: values(own.iloc[start : start + rows]) for name, own in loose.items()}, True
        )

    return _cut(len(frame), table.nbytes if table is not None else 0, bool(loose), encode)


def _typed(column: Any) -> Any:
    """The column as Arrow, or None if it is to cross value by value."""
    try:
        arrow = package("pyarrow", "")
    except ModuleNotFoundError:
        return None
    if column.dtype == object and sys.modules["pandas"].api.types.infer_dtype(column) != "string":
        return None
    try:
        array = arrow.array(column, from_pandas=True)
    except (arrow.ArrowException, TypeError, ValueError):
        return None
    is_changed = isinstance(array.type, arrow.BaseExtensionType) or (
        arrow.types.is_dictionary(array.type) and str(array.type.value_type) not in ("string", "large_string")
    )
    return None if is_changed else array
