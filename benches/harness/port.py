"""`port`: the SQL port beside PostgreSQL, with PostgreSQL's own clients."""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from .measure import Contender, Result, Results, Session, measure
from .postgres import EVENTS, ROWS, new_database, psql
from .process import Command, Failure, call
from .report import Report, Target
from .tools.project import write

READERS = 50
_PROJECT = {
    "puppi.yml": """
retention: { keep: 1 }
sources:
  - { key: events, postgres: { url: { env: DB }, query: select * from events } }
  - { key: small, postgres: { url: { env: DB }, query: select * from small } }
  - { key: item, file: items.csv }
""",
    "models/total.sql": "select sum(id) as total from item",
    "items.csv": "id\n1\n",
}
_SMALL = {
    "`select 1`": "select 1",
    "A lookup in 1,000 rows": "\\set id random(1, 1000)\nselect email, amount from small where id = :id",
}
# It divides by zero if the two tables are of different runs.
_TOGETHER = "select 1 / ((select sum(id) from item) = total)::int from total"


def _pgbench(folder: Path, url: str, script: str, *options: str) -> list[str]:
    write(folder, {"script.sql": f"{script};\n"})
    return ["pgbench", "--no-vacuum", "--file", str(folder / "script.sql"), *options, url]


def _figure(printed: str, label: str) -> float:
    found = re.search(rf"{label}\D+([\d.]+)", printed)
    if not found:
        raise Failure(f"pgbench printed no {label}:\n{printed}")
    return float(found[1])


def _ratio(results: Results, bound: float) -> list[Target]:
    return [Target("puppi / PostgreSQL", results["puppi"].median / results["PostgreSQL"].median, "at most", bound)]


def _latencies(session: Session, urls: dict[str, str]) -> Iterator[Report]:
    for title, script in _SMALL.items():
        results = {name: Result([], None) for name in urls}
        for _ in range(session.repeat):
            for name, url in urls.items():
                printed = call(_pgbench(session.scratch, url, script, "--time", "2"))
                results[name].times.append(1000 / _figure(printed, "tps"))
        yield Report(f"`port`: {title}, 1,000 times", results, _ratio(results, 5))


def _all_rows(session: Session, urls: dict[str, str], rows: int) -> Report:
    def check() -> None:
        ours, theirs = (sorted((session.scratch / f"{name}.txt").read_text().splitlines()) for name in urls)
        if ours != theirs or len(ours) != rows:
            raise Failure("the rows differ")

    def contender(name: str, url: str) -> Contender:
        command = ["psql", "-XAt", url, "-o", f"{name}.txt", "-c", "select * from events"]
        return Contender(name, Command(command, session.scratch, {"PGTZ": "UTC"}), check)

    results = measure([contender(name, url) for name, url in urls.items()], session.repeat)
    return Report(f"`port`: {rows:,} rows to psql", results, _ratio(results, 1))


def _while_publishing(session: Session, url: str) -> Report:
    command = _pgbench(session.scratch, url, _TOGETHER, "--client", str(READERS), "--time", "20")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as readers:
        runs = 0
        while readers.poll() is None:
            runs += 1
            write(session.scratch, {"items.csv": f"id\n{runs + 1}\n"})
            call([session.puppi, "run", "--atomic", "item+"], session.scratch)
            call([session.puppi, "gc"], session.scratch)
        printed = readers.communicate()[0]
    if readers.returncode != 0:
        raise Failure(f"a reader failed:\n{printed}")
    note = (
        f"{_figure(printed, 'processed'):,.0f} queries during {runs} runs, each with a `gc`: no error, no mixed state."
    )
    return Report(f"`port`: {READERS} readers while runs publish", {}, [], note)


def port(session: Session) -> Iterator[Report]:
    rows, database, folder = session.scaled(ROWS, 1000), new_database("port"), session.scratch
    psql(database, EVENTS.replace("{rows}", str(rows)))
    psql(
        database, "create table small as select * from events where id <= 1000; alter table small add primary key (id)"
    )
    psql(database, "vacuum analyze")
    write(folder, _PROJECT | {".env": f"DB={database}"})
    call([session.puppi, "run"], folder)
    token = call([session.puppi, "token", "create", "reader"], folder).strip()
    serve = [str(session.puppi), "serve", "--port", "0", "--sql-port", "0", "--json"]
    with subprocess.Popen(serve, cwd=folder, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            address = urlsplit(json.loads(server.stdout.readline())["sql"]).netloc
            urls = {"puppi": f"postgresql://reader:{token}@{address}/prod", "PostgreSQL": database}
            yield from _latencies(session, urls)
            yield _all_rows(session, urls, rows)
            yield _while_publishing(session, urls["puppi"])
        finally:
            server.terminate()
