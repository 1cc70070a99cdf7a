"""The workloads that set puppi against its peers: `tiny`, `graph`, `emit` and `sql`."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from . import answers, events
from .measure import Contender, Results, Session, measure
from .pipeline import Asset, Column, Emit, File, Pipeline, Query
from .report import Report, Target
from .tools import dagster, dbt, duckdb, puppi, sqlmesh
from .tools.project import Project

EMIT_ROWS = 5_000_000
SQL_ROWS = 10_000_000

_FRAMEWORKS = ("dagster", "dbt", "sqlmesh")


def chains(count: int, length: int) -> Pipeline:
    columns = (Column("id", "integer"), Column("v", "integer"))
    first = Query(
        "select id, id + 1 as v from generate_series(0, 99) as ids(id)",
        'pl.LazyFrame({"id": range(100)}).with_columns(v=pl.col("id") + 1)',
    )

    def after(name: str) -> Query:
        return Query(f"select id, v + 1 as v from ${name}", f'${name}.with_columns(pl.col("v") + 1)')

    return [
        Asset(f"chain{chain}_{step}", columns, after(f"chain{chain}_{step - 1}") if step else first)
        for chain in range(count)
        for step in range(length)
    ]


def emitted(rows: int) -> Pipeline:
    return [Asset("events", events.COLUMNS, Emit(rows))]


def aggregated(rows: int) -> Pipeline:
    user, kind, total = Column("user_id", "integer"), Column("kind", "string"), Column("total", "float")
    paid = Query(
        "select id, user_id, kind, email, qty * amount as total from $events where paid",
        '$events.filter("paid").select("id", "user_id", "kind", "email", total=pl.col("qty") * pl.col("amount"))',
    )
    totals = Query(
        "select user_id, kind, count(*) as n, sum(total) as total from $paid_events group by user_id, kind",
        '$paid_events.group_by("user_id", "kind").agg(n=pl.len().cast(pl.Int64), total=pl.col("total").sum())',
    )
    return [
        Asset("events", events.COLUMNS, File(events.csv(rows))),
        Asset("paid_events", (Column("id", "integer"), user, kind, Column("email", "string"), total), paid),
        Asset("totals", (user, kind, Column("n", "integer"), total), totals),
    ]


def contender(
    session: Session, tool: str, pipeline: Pipeline, name: str = "", probe: answers.Probe = answers.digest
) -> Contender:
    """A tool's project for the pipeline, in the scratch folder `name` (by default the tool's own)."""
    prepare: dict[str, Callable[[Path, Pipeline], Project]] = {
        "puppi": partial(puppi.prepare, session.puppi),
        "dagster": dagster.prepare,
        "dbt": dbt.prepare,
        "sqlmesh": sqlmesh.prepare,
        "duckdb": duckdb.prepare,
    }
    name = name or tool
    project = prepare[tool](session.scratch / name, pipeline)
    return Contender(name, project.build, lambda: answers.check(name, project.stored(), pipeline, probe))


def tiny(session: Session) -> Iterator[Report]:
    results = _race(session, chains(1, 3), _FRAMEWORKS)
    yield Report("`tiny`: a chain of 3 SQL assets", results, [lead(results, 120)])


def graph(session: Session) -> Iterator[Report]:
    count = session.scaled(20)
    results = _race(session, chains(count, 10), _FRAMEWORKS)
    yield Report(f"`graph`: {count * 10} SQL assets in chains of 10", results, [lead(results, 50)])


def emit(session: Session) -> Iterator[Report]:
    rows = session.scaled(EMIT_ROWS)
    results = _race(session, emitted(rows), ("dagster",))
    yield Report(f"`emit`: {rows:,} rows from user code", results, [lead(results, 9), memory(results)])


def sql(session: Session) -> Iterator[Report]:
    rows = session.scaled(SQL_ROWS)
    results = _race(session, aggregated(rows), (*_FRAMEWORKS, "duckdb"))
    alone = Target("duckdb alone / puppi", _ratio(results, "duckdb"), "over", 1)
    targets = [lead(results, 4), alone, memory(results)]
    yield Report(f"`sql`: {rows:,} rows of CSV, filtered and grouped", results, targets)


def _race(session: Session, pipeline: Pipeline, peers: tuple[str, ...]) -> Results:
    tools = [tool for tool in ("puppi", *peers) if tool in session.tools]
    return measure([contender(session, tool, pipeline) for tool in tools], session.repeat)


def _ratio(results: Results, peer: str) -> float | None:
    return results[peer].median / results["puppi"].median if {peer, "puppi"} <= results.keys() else None


def lead(results: Results, times: float) -> Target:
    fastest = min(results.keys() & _FRAMEWORKS, key=lambda peer: results[peer].median, default="none run")
    return Target(f"fastest peer ({fastest}) / puppi", _ratio(results, fastest), "at least", times)


def memory(results: Results) -> Target:
    return Target("puppi's peak", results["puppi"].peak_mib if "puppi" in results else None, "under", 400, " MiB")
