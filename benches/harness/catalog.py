"""The workloads `catalog` and `growth`: how quick the catalog is with a long history, and how it grows."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from .environments import CACHE, cached
from .measure import Contender, Result, Results, Session, measure
from .peers import chains
from .pipeline import Column
from .process import Command, Failure, call, say
from .report import Report, Target
from .tools import puppi

_RUNS = 50


def catalog(session: Session) -> Iterator[Report]:
    pipeline = chains(session.scaled(200), 10)
    declarations = [puppi.declaration(asset) for asset in pipeline]
    widened = replace(pipeline[-1], columns=(Column("id", "integer"), Column("v", "float")))

    def live(folder: Path) -> None:
        puppi.deploy(session.puppi, folder, declarations)
        for number in range(1, _RUNS + 1):
            say(f"  run {number}/{_RUNS}")
            puppi.run(session.puppi, folder).output()
        # A second deployment, for `activate previous` to go back and forth between.
        puppi.deploy(session.puppi, folder, [*declarations[:-1], puppi.declaration(widened)])

    recipe = "\n".join([f"{_RUNS} runs", *_catalog_layout(session), *declarations])
    folder = cached(CACHE / "data" / f"catalog-{len(pipeline)}", recipe, live)

    def check() -> None:
        assets = json.loads(call([session.puppi, "assets", "--json"], folder))
        history = json.loads(call([session.puppi, "assets", widened.name, "--json"], folder))["materializations"]
        published = sum(asset["latest"] is not None and not asset["quarantined"] for asset in assets)
        if (published, len(history)) != (len(pipeline), _RUNS):
            raise Failure(f"{folder} has {published} published assets and {len(history)} writes of {widened.name}")

    contenders = [
        Contender("node -e 1", Command(["node", "-e", "1"])),
        Contender("assets", Command([session.puppi, "assets"], folder)),
        Contender("activate", Command([session.puppi, "activate", "previous"], folder), check),
    ]
    results = measure(contenders, session.repeat)
    node = results["node -e 1"].median
    targets = [Target(f"{name} / node", results[name].median / node, "under", 2) for name in ("assets", "activate")]
    yield Report(f"`catalog`: {len(pipeline):,} assets, {len(pipeline) * _RUNS:,} materializations", results, targets)


def _catalog_layout(session: Session) -> list[str]:
    """The tables and indexes that this binary creates. The history takes minutes, so it is kept until they change."""
    folder = session.scratch / "layout"
    puppi.deploy(session.puppi, folder, [puppi.declaration(asset) for asset in chains(1, 1)])
    with closing(sqlite3.connect(f"{(folder / '.puppi' / 'catalog.db').as_uri()}?mode=ro", uri=True)) as db:
        return [sql for (sql,) in db.execute("select sql from sqlite_master where sql is not null order by name")]


def growth(session: Session) -> Iterator[Report]:
    """One new file for each run of an incremental source. Each quarter of the runs should add as much as the first."""
    folder, quarter = session.scratch / "growth", session.scaled(1000)
    source = 'source({ key: "ev", mode: "incremental", file: "in/*.csv", schema: { id: "integer" } });'
    puppi.deploy(session.puppi, folder, [source])
    (folder / "in").mkdir()

    def size() -> int:
        return sum(file.stat().st_size for file in (folder / ".puppi").glob("catalog.db*"))

    results: Results = {}
    sizes = [size()]
    for first in range(1, 4 * quarter, quarter):
        times = []
        for number in range(first, first + quarter):
            (folder / "in" / f"events-{number:05}.csv").write_text(f"id\n{number}\n")
            times.append(puppi.run(session.puppi, folder).seconds())
        sizes.append(size())
        name = f"runs {first:,} to {first + quarter - 1:,}, which leave {sizes[-1] / 1e6:.1f} MB"
        results[name] = Result(times, None)
        say(f"  {name}")
    ids = json.loads(call([session.puppi, "query", "--json", "select count(distinct id) as n from ev"], folder))[0]["n"]
    if ids != 4 * quarter:
        raise Failure(f"{folder} has {ids} ids")
    added = Target(
        "bytes added by the last quarter / by the first", (sizes[4] - sizes[3]) / (sizes[1] - sizes[0]), "under", 1.2
    )
    yield Report(f"`growth`: the catalog over {4 * quarter:,} runs", results, [added])
