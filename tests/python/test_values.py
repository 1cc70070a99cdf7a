"""Rows out of Python and into it."""

import textwrap

import pytest

EVERY_TYPE = """
import dataclasses, decimal, enum, typing, uuid
from datetime import date, datetime, time, timedelta, timezone
D = decimal.Decimal
SCHEMA = {"i": "integer|null", "f": "float|null", "s": "string|null", "b": "boolean|null", "t": "timestamp|null",
          "d": "date|null", "n": "decimal|null", "x": "binary|null", "j": "json|null", "c": "time|null", "l": "interval|null"}
ROWS = [
    {"i": 2**62 + 1, "f": 1.0, "s": "é\\0", "b": True, "t": datetime(2025, 3, 1, 12, 0, 0, 5, timezone.utc), "d": date(2025, 3, 1),
     "n": D("12345678901234567890.25"), "x": b"\\xff", "j": {"a": [1, None, 2**70]}, "c": time(1, 2, 3), "l": -timedelta(days=2, seconds=0.5)},
    dict.fromkeys(SCHEMA),
]
source(key="every", schema=SCHEMA, run=lambda ctx: ROWS)
"""


def test_each_way_of_reading_gives_rows_that_can_be_written_again_unchanged(project):
    project.code(
        EVERY_TYPE
        + """
import duckdb
ways = {
    "rows": lambda table: table.rows(),
    "batches": lambda table: table.batches(),
    "table": lambda table: table,
    "arrow": lambda table: table.to_arrow(),
    "polars": lambda table: table.to_polars(),
    "lazy": lambda table: table.to_polars().lazy(),
    "pandas": lambda table: table.to_pandas(),
    "duckdb": lambda rows: duckdb.sql("select * from rows"),
}
for key, read in ways.items():
    model(key=key, schema=SCHEMA, run=lambda ctx, read=read: read(ctx.input("every")))

@model(key="same", run=None)
def same(ctx):
    assert ctx.input("every").rows() == ROWS
    assert ctx.query(f"select i from {ctx.input('every')} where t = $1 and n > $2", [ROWS[0]["t"], D(1)]).rows() == [{"i": 2**62 + 1}]
"""
    )
    project.run()
    first, second = every = project.rows("every")
    assert (first["i"], first["n"], first["t"], first["j"]) == (
        2**62 + 1,
        "12345678901234567890.25",
        "2025-03-01T12:00:00.000005Z",
        {"a": [1, None, 2**70]},
    )
    assert set(second.values()) == {None}
    for key in ["rows", "batches", "table", "arrow", "polars", "lazy", "pandas", "duckdb"]:
        assert project.rows(key) == every, key


def test_the_values_of_numpy_pandas_and_the_standard_library_arrive_as_what_they_are(project):
    project.code("""
        import collections, dataclasses, decimal, enum, uuid, zoneinfo
        from datetime import datetime
        import numpy as np, pandas as pd, polars as pl, pyarrow as pa, pydantic
        Kind = enum.Enum("Kind", {"A": "a"})
        ROW = {
            "naive": datetime(2025, 7, 1, 12), "paris": datetime(2025, 7, 1, 12, tzinfo=zoneinfo.ZoneInfo("Europe/Paris")),
            "nanos": pd.Timestamp("2025-07-01 12:00:00.000000001"), "day": np.datetime64("2025-07-01"), "ns": np.datetime64(1, "ns"),
            "id": uuid.UUID(int=1), "big": -(10**30), "small": decimal.Decimal("1E-3"), "kind": Kind.A, "int": np.uint8(7), "half": np.float32(0.5),
            "yes": np.bool_(True), "text": np.str_("x"), "list": np.arange(2), "nat": pd.NaT, "na": pd.NA, "none": np.datetime64("NaT", "ns"),
        }
        source(key="dicts", run=lambda ctx: [ROW])
        source(key="objects", run=lambda ctx: pd.DataFrame({name: pd.Series([value], dtype=object) for name, value in ROW.items()}))

        @dataclasses.dataclass
        class Data: a: int
        class Model(pydantic.BaseModel): a: int
        source(key="kinds", run=lambda ctx: [Data(1), Model(a=2), collections.namedtuple("T", "a")(3), collections.OrderedDict(a=4), [{"a": 5}]])

        gaps = pd.DataFrame({"n": [1, None], "s": ["x", np.nan], "f": [0.5, np.nan], "e": [np.nan, np.nan], "d": pd.to_datetime(["2025-01-02", None])})
        nullable = {"n": "integer|null", "s": "string|null", "e": "string|null", "d": "date|null"}
        source(key="gaps", schema=nullable, run=lambda ctx: gaps)
        source(key="records", schema=nullable | {"n": "float|null"}, run=lambda ctx: gaps.drop(columns="f").fillna({"n": 2}).to_dict("records"))
        source(key="index", run=lambda ctx: pd.DataFrame({"k": ["a", "a"], "v": [1, 2]}).groupby("k").sum())
        source(key="unnamed", run=lambda ctx: pd.DataFrame({"v": [1, 2]}).iloc[1:])
        source(key="wide", run=lambda ctx: pl.DataFrame({"v": pl.Series([2**100], dtype=pl.Int128), "c": pl.Series(["x"], dtype=pl.Categorical)}))
        source(key="uuids", run=lambda ctx: pa.table({"id": pa.array([uuid.UUID(int=1).bytes], pa.uuid())}))
        source(key="empty", schema={"v": "integer"}, run=lambda ctx: pd.DataFrame(columns=["v"]))
        source(key="later", schema={"v": "integer"}, run=lambda ctx: [pd.DataFrame({"v": []}), pd.DataFrame({"v": [1]})])
    """)
    project.run()
    one = "00000000-0000-0000-0000-000000000001"
    want = {"naive": "2025-07-01T12:00:00Z", "paris": "2025-07-01T10:00:00Z", "nanos": "2025-07-01T12:00:00.000000001Z"}
    want |= {
        "day": "2025-07-01",
        "ns": "1970-01-01T00:00:00.000000001Z",
        "id": one,
        "big": str(-(10**30)),
        "small": "0.001",
        "kind": "a",
    }
    want |= {"int": 7, "half": 0.5, "yes": True, "text": "x", "list": [0, 1], "nat": None, "na": None, "none": None}
    assert project.rows("dicts") == project.rows("objects") == [want]
    assert project.rows("kinds") == [{"a": a} for a in range(1, 6)]
    assert project.rows("gaps") == [{"n": 1, "s": "x", "f": 0.5, "e": None, "d": "2025-01-02"}, dict.fromkeys("nsfed")]
    assert project.rows("records")[1] == {"n": 2.0, "s": None, "e": None, "d": None}
    assert project.rows("index") == [{"k": "a", "v": 3}]
    assert project.rows("unnamed") == [{"v": 2}]
    assert project.rows("wide") == [{"v": str(2**100), "c": "x"}]
    assert project.rows("uuids") == [{"id": one}]
    assert (project.rows("empty"), project.rows("later")) == ([], [{"v": 1}])


@pytest.mark.parametrize(
    "rows", ["[{'v': v} for v in VALUES]", "pd.DataFrame({'v': VALUES, 'other': 0.5})", "({'v': v} for v in VALUES)"]
)
def test_a_wrong_value_is_held_with_its_row(project, rows):
    project.code(f"""
        import pandas as pd
        VALUES = [*range(20000), "two", True, 1.5]
        source(key="a", schema={{"v": "integer"}}, run=lambda ctx: {rows})
    """)
    assert project.statuses(code=1) == {"a": "failed_by_check"}
    assert [row["v"] for row in project.rows("a@held")[19999:]] == [19999, "two", True, 1.5]
    assert "20001" in project.said("quarantine", "a").replace(",", "")


def test_long_lists_keep_each_value_under_its_own_key(project):
    code = """
        def rows():
            yield [{"a": n, "b": [n]} if n % 2 else {"b": [n], "a": n} for n in range(600)]
            yield [{"a": n, "b" if n < 19 else "c": [n]} for n in range(20)]
            yield [{"a": n} | ({"c": [n]} if n == 19 else {}) for n in range(20)]
            yield [{"c": [n]} for n in range(20)]
    """
    project.code(code + "\n        source(key='a', run=lambda ctx: rows())")
    project.run()
    exec(textwrap.dedent(code), given := {})
    assert project.rows("a") == [dict.fromkeys("abc") | row for some in given["rows"]() for row in some]


def test_a_row_is_written_as_it_was_when_it_was_given(project):
    project.code("""
        @source(key="a")
        def reused(ctx):
            row = {"list": []}
            for n in range(3):
                row["n"] = n
                row["list"].append(n)
                yield row

        @source(key="b")
        async def later(ctx):
            yield {"a": 1}
            yield [{"b": 2}, {}]
    """)
    project.run()
    assert project.rows("a") == [{"list": list(range(n + 1)), "n": n} for n in range(3)]
    assert project.rows("b") == [{"a": 1, "b": None}, {"a": None, "b": 2}, {"a": None, "b": None}]


def test_rows_that_would_be_lost_fail_the_attempt(project):
    project.code("""
        import asyncio, contextlib, threading, time
        import pandas as pd

        def caught(ctx):
            with contextlib.suppress(TypeError):
                ctx.emit({"v": object()})
        def cycle(ctx):
            row = {}
            row["self"] = row
            return [{"v": 1}, row]
        async def task(ctx):
            asyncio.create_task(asyncio.sleep(60))
        def thread_fails(ctx):
            thread = threading.Thread(target=lambda: 1 / 0)
            thread.start()
            thread.join()
        for key, run in {
            "caught": caught, "cycle": cycle, "task": task, "thread_fails": thread_fails,
            "tuples": lambda ctx: [(1, 2)],
            "both": lambda ctx: ctx.emit({"v": 1}) or [{"v": 2}],
            "envelope": lambda ctx: {"items": [{"v": 1}]},
            "thread": lambda ctx: threading.Thread(target=lambda: time.sleep(60)).start(),
            "twice": lambda ctx: pd.DataFrame([[1, 2]], columns=["v", "v"]),
            "huge": lambda ctx: [{"v": "x" * (65 << 20)}],
        }.items():
            source(key=key, schema={"v": "integer"}, run=run)
    """)
    attempts = project.run(code=1)
    for key, words in {
        "caught": 'row 1, column "v": a value of the type object cannot be stored',
        "cycle": 'row 2, column "self": a cycle',
        "task": "a task that it started was still running",
        "thread_fails": "ZeroDivisionError",
        "tuples": "a row must be a dict",
        "both": "emitted some rows and returned others",
        "envelope": "return the rows in a list",
        "thread": "a thread that it started was still running",
        "twice": 'two columns named "v"',
        "huge": "larger than 64 MiB",
    }.items():
        assert attempts[key]["status"] == "failed" and words in attempts[key]["error"], attempts[key]


def test_many_rows_are_a_view_and_keep_their_order_and_nested_types(project):
    project.code("""
        import polars as pl
        N = 150_000

        def looks(ctx):
            rows = ctx.rows
            found = len(rows), rows[-1]["id"], [row["id"] for row in rows[2:4]], sum(row["id"] for row in rows)
            return {"result": "pass" if not isinstance(rows, list) and found == (N, N - 1, [2, 3], N * (N - 1) // 2) else "fail"}

        source(key="a", checks={"custom": {"looks": {"run": looks}}},
               run=lambda ctx: pl.DataFrame({"id": range(N)}).with_columns(pair=pl.concat_list("id", "id"), at=pl.datetime(2025, 1, 1)))

        @model(key="b")
        def b(ctx):
            frame = ctx.input("a").to_polars()
            assert frame["id"].to_list() == list(range(N)) and len(ctx.input("a").rows()) == N
            assert frame.schema == {"id": pl.Int64, "pair": pl.List(pl.Int64), "at": pl.Datetime("us")}
            return ctx.query("select * from a where id < 0").to_polars()
    """)
    project.run()
    assert [own["column_name"] for own in project.json("query", "describe b")] == ["id", "pair", "at"]


def test_a_damaged_input_is_never_read_as_rows(project):
    project.code("""
        source(key="a", run=lambda ctx: [{"v": n} for n in range(1000)])
        model(key="b", run=lambda ctx: ctx.input("a").to_polars())
    """)
    project.run("a")
    [file] = project.folder.glob(".puppi/data/a/*.parquet")
    data = bytearray(file.read_bytes())
    data[100] ^= 1
    file.chmod(0o600)
    file.write_bytes(data)
    assert "checksum" in project.run("b", code=1)["b"]["error"]
