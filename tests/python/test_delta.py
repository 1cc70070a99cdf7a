"""Delta tables, as deltalake and Polars read them."""

import os
import subprocess
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from conftest import PUPPI
from deltalake import DeltaTable, write_deltalake

S3 = {"allow_http": "true"}


def declare(project, path="lake/orders", options=""):
    project.put(
        "puppi.yml",
        f"""
        sources: [{{ key: order, file: "in/*.csv", {options} }}]
        destinations: [{{ key: lake, from: order, delta: "{path}" }}]
        """,
    )
    return path if path.startswith("s3:") else str(project.folder / path)


def opened(path, **options):
    return DeltaTable(path, storage_options=S3 if path.startswith("s3:") else None, **options)


def rows(path, **options):
    table = opened(path, **options)
    found = pl.read_delta(table).sort("id")
    assert sorted(table.to_pyarrow_dataset().to_table()["id"].to_pylist()) == found["id"].to_list()
    return found.rows()


@pytest.fixture(params=["folder", "bucket"])
def place(request):
    return "lake/orders" if request.param == "folder" else f"s3://{os.environ['PUPPI_TEST_BUCKET']}/{uuid.uuid4()}"


def test_each_publish_release_and_rollback_is_one_version(project, place):
    path = declare(project, place, "checks: { unique: { columns: [id] } }")
    for text, code in [("1", 0), ("1", 0), ("2\n3", 0), ("4\n4", 1)]:
        project.put("in/a.csv", f"id\n{text}\n")
        project.run(code=code)
    assert opened(path).version() == 1
    project.cli("release", "order", "--reason", "it is right")
    project.run("lake")
    project.cli("rollback", "order")
    project.run("lake")
    assert opened(path).version() == 3
    assert [rows(path, version=version) for version in range(4)] == [[(1,)], [(2,), (3,)], [(4,), (4,)], [(2,), (3,)]]


def test_types_hold_and_statistics_lose_no_row(project):
    project.code("""
        from datetime import date, datetime
        from decimal import Decimal

        @source(key="all", schema={"id": "integer", "share": "float", "price": "decimal", "day": "date", "at": "timestamp",
                                   "name": "string", "paid": "boolean", "raw": "binary", "extra": "json", "none": "date|null"})
        def everything(ctx):
            for id, share in [(2**53 + 1, 1), (-1, 2)]:
                yield {"id": id, "share": share, "price": Decimal("1.5"), "day": date(2025, 3, 1),
                       "at": datetime(2025, 3, 1, 0, 0, 0, 999 * share), "name": "é" * share, "paid": True, "raw": b"\\x00", "extra": {"a": 1}, "none": None}

        destination(key="lake", from_="all", delta="lake")
    """)
    project.run()
    path, at = str(project.folder / "lake"), datetime(2025, 3, 1, 0, 0, 0, 1998, UTC)
    assert rows(path)[0] == (-1, 2.0, Decimal("1.50"), date(2025, 3, 1), at, "éé", True, b"\x00", '{"a":1}', None)
    assert [own.type.type for own in opened(path).schema().fields] == [
        "long", "double", "decimal(38,1)", "date", "timestamp", "string", "boolean", "binary", "string", "date",
    ]  # fmt: skip
    [stats] = pa.table(opened(path).get_add_actions(flatten=True)).to_pylist()
    assert [stats[own] for own in ("num_records", "min.id", "max.id", "null_count.none")] == [2, -1, 2**53 + 1, 2]
    for column, value in {"id": 2**53 + 1, "at": at, "name": "éé", "share": 2.0}.items():
        assert opened(path).to_pyarrow_dataset().count_rows(filter=pc.field(column) == value) == 1
        assert pl.scan_delta(path).filter(pl.col(column) == value).collect().height == 1


def test_only_new_files_are_sent_and_a_new_column_is_added(project, place):
    path = declare(project, place, "mode: incremental")
    project.put("in/a.csv", "id\n" + "\n".join(map(str, range(300_000))))
    project.run()
    first = set(opened(path).file_uris())
    project.put("in/b.csv", "id,name\n-1,new\n")
    project.run()
    assert first < set(opened(path).file_uris())
    assert (
        rows(path)[:2] == [(-1, "new"), (0, None)] and len(rows(path)) == 300_001 and rows(path, version=0)[0] == (0,)
    )


def test_a_changed_partition_leaves_the_others(project):
    project.put(
        "puppi.yml", "sources: [{ key: order, file: a.csv }]\ndestinations: [{ key: lake, from: daily, delta: lake }]"
    )
    project.put(
        "models/daily.sql",
        """/* puppi
        partition: { by: day, column: day, start: "2025-03-01", end: "2025-03-03" }
        */
        select * from "order" where day >= $from and day < $to""".replace("\n        ", "\n"),
    )
    path, files = str(project.folder / "lake"), []
    for last, words in [(3, []), (4, ["order", "daily", "lake", "--from", "2025-03-03", "--to", "2025-03-03"])]:
        project.put("a.csv", f"id,day\n1,2025-03-01\n2,2025-03-02\n{last},2025-03-03\n")
        project.run(*words)
        files.append(set(opened(path).file_uris()))
    assert [row[0] for row in rows(path)] == [1, 2, 4] and len(files[0] & files[1]) == 2


def test_a_changed_type_and_no_rows(project):
    path = declare(project)
    for text in ["id,gone\n1,2", "id\nx"]:
        project.put("in/a.csv", text)
        project.run()
    assert rows(path) == [("x",)] and rows(path, version=0) == [(1, 2)]
    declare(project, options="schema: { id: string }")
    project.put("in/a.csv", "id\n")
    project.run()
    assert rows(path) == []


def test_a_table_that_somebody_else_wrote_to_is_refused(project):
    path = declare(project)
    project.put("in/a.csv", "id\n1\n")
    write_deltalake(path, pa.table({"id": [7]}))
    assert "did not deliver" in project.said("run", code=1) and rows(path) == [(7,)]
    project.run("lake", "--adopt")
    opened(path).vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)
    project.put("in/a.csv", "id\n2\n")
    project.run()
    write_deltalake(path, pa.table({"id": [8]}), mode="append")
    project.put("in/a.csv", "id\n3\n")
    assert "somebody else" in project.said("run", code=1) and rows(path) == [(2,), (8,)]


@pytest.mark.parametrize("step", ["deliver.rows", "deliver.commit", "deliver.done"])
def test_a_killed_delivery_is_committed_once(project, place, step):
    path = declare(project, place)
    for version in range(2):
        project.put("in/a.csv", f"id\n{version}\n")
        project.variables["FAILPOINTS"] = f"{step}=return(kill)"
        project.cli("run", code=137)
        del project.variables["FAILPOINTS"]
        project.run()
        assert (opened(path).version(), rows(path)) == (version, [(version,)])


def test_runs_at_once_commit_once(project, place):
    path = declare(project, place)
    project.put("in/a.csv", "id\n1\n")
    project.run("order")
    runs = [
        subprocess.Popen([PUPPI, "run", "lake", "--quiet"], cwd=project.folder, env=project.environment())
        for _ in range(3)
    ]
    assert 0 in [run.wait() for run in runs]
    assert (opened(path).version(), rows(path)) == (0, [(1,)])


def test_a_long_log_has_a_checkpoint_that_is_enough(project):
    path = declare(project)
    for version in range(23):
        project.put("in/a.csv", f"id\n{version}\n")
        project.run()
        if version == 21:
            for old in range(20):
                os.remove(f"{path}/_delta_log/{old:020}.json")
    assert rows(path) == [(22,)] and rows(path, version=20) == [(20,)]


def test_a_time_that_would_lose_digits_fails_the_delivery(project):
    path = declare(project, options="schema: { id: integer, at: timestamp }")
    project.put("in/a.csv", "id,at\n1,2025-03-01T00:00:00.123456Z\n")
    project.run()
    project.put("in/a.csv", "id,at\n2,2025-03-01T00:00:00.123456789Z\n")
    assert '"at" is finer than a microsecond' in project.said("run", code=1)
    assert rows(path) == [(1, datetime(2025, 3, 1, 0, 0, 0, 123456, UTC))]
