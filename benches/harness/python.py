"""The workloads of assets in Python, beside Dagster with the same code, and beside Polars alone."""

import json
from collections.abc import Iterator
from pathlib import Path

from . import answers, events, peers
from .environments import DAGSTER
from .measure import Contender, Session, measure
from .pipeline import Asset, Emit, Pipeline, Query
from .process import Command, Failure, call
from .report import Report, Target
from .tools import puppi
from .tools.project import write

_EMIT = f"""{events.PYTHON}
def emit_events(count):
    for start in range(0, count, {events.BATCH_ROWS}):
        yield [event(id) for id in range(start, min(count, start + {events.BATCH_ROWS}))]
"""

_ALONE = """import os
import polars as pl

with open("copy.parquet", "wb") as file:
    pl.read_parquet("events.parquet").write_parquet(file)
    file.flush()
    os.fsync(file.fileno())
"""


def _declaration(asset: Asset) -> str:
    match asset.body:
        case Emit(rows):
            function, body = "source", f"emit_events({rows})"
        case Query(polars=str(expression)):
            read = lambda name: f'ctx.input("{name}").to_polars().lazy()'
            function, body = "model", asset.resolve(expression, read) + ".collect()"
    return f'{function}(key="{asset.name}", schema={puppi.schema(asset)}, run=lambda ctx: {body})'


def _project(session: Session, folder: Path, code: list[str], *selectors: str) -> Command:
    write(
        folder,
        {"puppi.yml": "name: bench\n", "src/pipeline.py": "\n".join(["from puppi import model, source", *code, ""])},
    )
    variables = {"PUPPI_PYTHON": str(DAGSTER.program("python"))}
    Command([session.puppi, "deploy"], folder, variables).output()
    return Command([session.puppi, "run", "--force", *selectors], folder, variables)


def _race(session: Session, name: str, prelude: str, pipeline: Pipeline) -> dict:
    folder = session.scratch / f"puppi-{name}"
    command = _project(session, folder, [prelude, *map(_declaration, pipeline)])
    check = lambda: answers.check("puppi", puppi.export(session.puppi, folder, pipeline), pipeline, answers.digest)
    contenders = [Contender("puppi", command, check)] if "puppi" in session.tools else []
    contenders += [peers.contender(session, "dagster", pipeline)] if "dagster" in session.tools else []
    return measure(contenders, session.repeat)


def dicts(session: Session) -> Iterator[Report]:
    rows = session.scaled(peers.EMIT_ROWS)
    results = _race(session, "dicts", _EMIT, peers.emitted(rows))
    yield Report(f"`dicts`: {rows:,} rows from Python", results, [peers.lead(results, 2.5), peers.memory(results)])


def frames(session: Session) -> Iterator[Report]:
    count = session.scaled(5)
    results = _race(session, "frames", "import polars as pl", peers.chains(count, 10))
    yield Report(f"`frames`: {count * 10} small Polars assets", results, [peers.lead(results, 10)])


def large_frame(session: Session) -> Iterator[Report]:
    rows, folder, python = session.scaled(peers.SQL_ROWS), session.scratch, DAGSTER.program("python")
    schema = puppi.schema(peers.emitted(rows)[0])
    code = [
        f'source(key="events", file={str(events.csv(rows))!r}, schema={schema})',
        f'model(key="copy", schema={schema}, run=lambda ctx: ctx.input("events").to_polars())',
    ]
    command = _project(session, folder, code, "copy")
    call([session.puppi, "run", "events"], folder)
    call(
        [python, "-c", f"import polars; polars.read_csv({str(events.csv(rows))!r}).write_parquet('events.parquet')"],
        folder,
    )

    def check() -> None:
        totals = "select count(*), sum(id * qty), count(distinct email), count(note), sum(amount::decimal(12, 2)) from "
        own, wanted = (
            json.loads(call([session.puppi, "query", "--json", totals + key], folder)) for key in ("copy", "events")
        )
        if own != wanted:
            raise Failure("the copy differs")

    contenders = [Contender("puppi", command, check), Contender("Polars", Command([python, "-c", _ALONE], folder))]
    results = measure(contenders, session.repeat)
    target = Target("puppi / Polars", results["puppi"].median / results["Polars"].median, "at most", 1.5)
    yield Report(f"`large-frame`: {rows:,} rows into Polars and out", results, [target])
