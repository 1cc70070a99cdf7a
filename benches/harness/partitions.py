"""The workloads of tables that change over time: `backfill`, `one-day` and `merge`."""

import json
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

from .environments import DBT, DUCKDB, SQLMESH
from .measure import Contender, Result, Session, measure
from .peers import lead
from .process import Command, Failure, call
from .report import Report, Target
from .tools import dbt, puppi, sqlmesh
from .tools.project import write

START = date(2015, 1, 1)
DAY_ROWS = 10_000

# Each reads the one before it, at the place of the first `{}`, and keeps to a range of time by the second.
MODELS = {
    "paid": "select ts, id, user_id, qty * cents as cents from {} where qty > 0 and {}",
    "taxed": "select ts, id, user_id, cents, cents * 2 as tax from {} where {}",
    "totals": "select date_trunc('day', ts) as ts, user_id, cast(sum(cents + tax) as bigint) as cents"
    " from {} where {} group by 1, 2",
}
INPUTS = dict(zip(MODELS, ["events", *MODELS], strict=False))
ANSWER = "select count(*) as n, cast(sum(cents) as bigint) as cents from {}"
WITHIN = "ts >= $from and ts < $to"


def _day(number: int) -> str:
    return str(START + timedelta(days=number))


def _partition(days: int) -> str:
    return json.dumps({"by": "day", "column": "ts", "start": _day(0), "end": _day(days - 1)})


def _duckdb(python: Path, folder: Path, database: str, sql: str) -> list[int]:
    code = "import duckdb, sys; print(list(duckdb.connect(sys.argv[1]).execute(sys.argv[2]).fetchone()))"
    return list(json.loads(call([python, "-c", code, database, sql], folder)))


def _query(session: Session, folder: Path, sql: str) -> list[int]:
    return [
        int(value) for value in call([session.puppi, "query", "--format", "csv", sql], folder).split()[1].split(",")
    ]


def _expect(name: str, got: list[int], expected: list[int]) -> None:
    if got != expected:
        raise Failure(f"{name} gave {got}, and not {expected}")


def backfill(session: Session) -> Iterator[Report]:
    days, events = session.scaled(365), session.scratch / "events.parquet"
    rows = f"""select timestamp '{START}' + to_milliseconds(id * {86_400_000 // DAY_ROWS}) as ts, id,
      id * 7919 % 1000 as user_id, id % 20 as qty, id * 31 % 5000 as cents from range({days * DAY_ROWS}) ids(id)"""
    whole = f"'{events}'"
    for sql in MODELS.values():
        whole = f"({sql.format(whole, 'true')})"
    copy = f"copy ({rows}) to '{events}'; {ANSWER.format(whole)}"
    expected = _duckdb(DUCKDB.program("python"), session.scratch, ":memory:", copy)

    def checked(name: str, command: Command, python: Path, table: str) -> Contender:
        def check() -> None:
            _expect(name, _duckdb(python, command.cwd or Path(), "bench.duckdb", ANSWER.format(table)), expected)

        return Contender(name, command, check)

    contenders = []
    if "puppi" in session.tools:
        own = session.scratch / "puppi"
        command = _by_puppi(session, own, events, days)
        contenders.append(
            Contender(
                "puppi", command, lambda: _expect("puppi", _query(session, own, ANSWER.format("totals")), expected)
            )
        )
    if "dbt" in session.tools:
        contenders.append(
            checked("dbt", _by_dbt(session.scratch / "dbt", events, days), DBT.program("python"), "totals")
        )
    at_once = "sqlmesh, all days in one query"
    for name, size in (("sqlmesh", 1), (at_once, days)) if "sqlmesh" in session.tools else ():
        command = _by_sqlmesh(session.scratch / f"sqlmesh-{size}", events, days, size)
        contenders.append(checked(name, command, SQLMESH.program("python"), "assets.totals"))
    results = measure(contenders, session.repeat)
    ratio = results[at_once].median / results["puppi"].median if {at_once, "puppi"} <= results.keys() else None
    targets = [lead(results, 10), Target(f"{at_once} / puppi", ratio, "at least", 10)]
    yield Report(f"`backfill`: {days} days of {DAY_ROWS:,} rows, through three models", results, targets)


def _by_puppi(session: Session, folder: Path, events: Path, days: int) -> Command:
    options = f'partition: {_partition(days)}, schema: {{ ts: "timestamp", cents: "integer" }}'
    models = [
        f'model({{ key: "{name}", {options}, sql: "{sql.format(INPUTS[name], WITHIN)}" }});'
        for name, sql in MODELS.items()
    ]
    puppi.deploy(session.puppi, folder, [f'source({{ key: "events", file: "{events}" }});', *models])
    puppi.run(session.puppi, folder, "events").output()
    return puppi.run(session.puppi, folder, *MODELS, "--from", _day(0), "--to", _day(days - 1))


def _by_dbt(folder: Path, events: Path, days: int) -> Command:
    dbt.configure(folder, {})
    config = "materialized='incremental', incremental_strategy='microbatch', event_time='ts', batch_size='day'"
    write(folder, {"models/events.sql": f"{{{{ config(materialized='table', event_time='ts') }}}} from '{events}'"})
    for name, sql in MODELS.items():
        query = sql.format(f"{{{{ ref('{INPUTS[name]}') }}}}", "true")
        write(folder, {f"models/{name}.sql": f"{{{{ config({config}, begin='{START}') }}}} {query}"})
    dbt.run(folder, "--select", "events").output()
    return dbt.run(folder, "--select", *MODELS, "--event-time-start", _day(0), "--event-time-end", _day(days))


def _by_sqlmesh(folder: Path, events: Path, days: int, size: int) -> Command:
    kind = (
        f"kind INCREMENTAL_BY_TIME_RANGE (time_column ts, batch_size {size}), start '{START}', end '{_day(days - 1)}'"
    )
    models = {"events": f"MODEL (name assets.events, kind FULL); select * from read_parquet('{events}')"}
    for name, sql in MODELS.items():
        query = sql.format(f"assets.{INPUTS[name]}", "ts between @start_ts and @end_ts")
        models[name] = f"MODEL (name assets.{name}, {kind}); {query}"
    write(folder, {f"models/{name}.sql": text for name, text in models.items()})
    return sqlmesh.restating(folder, ["paid"])


def one_day(session: Session) -> Iterator[Report]:
    def among(days: int) -> Contender:
        folder, options = session.scratch / str(days), f"partition: {_partition(days)}"
        rows = f"select $from as ts, value as id, random() as share from generate_series(1, {DAY_ROWS})"
        declarations = [
            f'source({{ key: "a", {options}, sql: "{rows}" }});',
            f'model({{ key: "b", {options}, sql: "select * from a where {WITHIN}" }});',
        ]
        puppi.deploy(session.puppi, folder, declarations)
        puppi.run(session.puppi, folder).output()
        return Contender(
            f"among {days:,}",
            puppi.run(session.puppi, folder, "--from", _day(5), "--to", _day(5)),
            lambda: _expect("b", _query(session, folder, "select count(*) from b"), [days * DAY_ROWS]),
        )

    results = measure([among(10), among(session.scaled(3650, least=11))], max(session.repeat, 15))
    few, many = (result.median for result in results.values())
    yield Report("`one-day`: replacing a day of two assets", results, [Target("many / few", many / few, "at most", 2)])


def merge(session: Session) -> Iterator[Report]:
    rows = session.scaled(50_000_000, least=1000)
    columns = (
        "value as id, coalesce($cursorFrom, 0) + 1 as version, value % 1000 as user_id, concat('user', value) as name"
    )
    series = f"generate_series(case when $cursorFrom is null then 1 else {rows - 999} end, {rows})"
    options = 'mode: "incremental", cursor: "version", primaryKey: "id", schema: { id: "integer", version: "integer" }'

    folder = session.scratch / "puppi"
    source = f'source({{ key: "a", {options}, sql: "select {columns} from {series}" }});'
    puppi.deploy(session.puppi, folder, [source])
    command, query = puppi.run(session.puppi, folder), "select count(*), sum(version) from a"
    expected = [rows, rows + 1000 * (session.repeat + 1)]

    # Only the first run is a plain write: a full refresh would also look for rows that it loses.
    results = {"write, once": Result([command.seconds()], None)}
    merging = Contender("merge", command, lambda: _expect("merge", _query(session, folder, query), expected))
    results |= measure([merging], session.repeat)
    target = Target("merge / write", results["merge"].median / results["write, once"].median, "at most", 0.1)
    yield Report(f"`merge`: 1,000 recent keys into {rows:,} rows", results, [target])
