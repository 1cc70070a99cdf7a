"""The workloads that need a PostgreSQL server: `postgres` and `commits`."""

import os
import shlex
import uuid
from collections.abc import Iterator

from .measure import Contender, Session, measure
from .peers import chains
from .process import Command, Failure, call
from .report import Report, Target
from .tools import puppi
from .tools.project import write

SERVER = "PUPPI_TEST_POSTGRES"
ROWS = 1_000_000

EVENTS = """
create table events as
select id, (id * 7919 % 100000)::int as user_id, (array['view', 'click', 'cart'])[id % 3 + 1] as kind,
  'user' || id % 100000 || '@example.com' as email, (id % 100000 / 100.0)::numeric(12, 2) as amount, id % 4 <> 0 as paid,
  timestamptz '2025-01-01' + id * interval '1.5 seconds' as at, case when id % 10 = 0 then 'gift wrap' end as note
from generate_series(1::bigint, {rows}) id;
create table by_puppi (like events); create table by_psql (like events); analyze events
"""

_ROUND_TRIP = """import { destination, env, source } from "@puppi/sdk";
source({
  key: "events",
  postgres: { url: env("DB"), query: "select * from events" },
  schema: { id: "integer", user_id: "integer", kind: "string", email: "string", amount: "decimal", paid: "boolean",
    at: "timestamp", note: "string|null" },
});
destination({ key: "copy", from: "events", postgres: { url: env("DB"), table: "by_puppi" } });
"""


def new_database(name: str) -> str:
    server = os.environ[SERVER]
    name = f"{name}_{uuid.uuid4().hex[:8]}"
    psql(f"{server}/postgres", f"create database {name}")
    return f"{server}/{name}?sslmode=disable"


def psql(url: str, statement: str) -> str:
    return call(["psql", "-XqAt", "-v", "ON_ERROR_STOP=1", url, "-c", statement]).strip()


def round_trip(session: Session) -> Iterator[Report]:
    """Out of one table and into another, which each contender first empties."""
    rows, url, folder = session.scaled(ROWS), new_database("round_trip"), session.scratch
    psql(url, EVENTS.replace("{rows}", str(rows)))
    write(folder, {"puppi.config.ts": "export default {};", "src/pipeline.ts": _ROUND_TRIP, ".env": f"DB={url}"})
    call([session.puppi, "deploy"], folder)

    def contender(name: str, command: list[str]) -> Contender:
        def check() -> None:
            differing = f"(table events except all table by_{name}) union all (table by_{name} except all table events)"
            if psql(url, f"select count(*) from ({differing}) rows") != "0":
                raise Failure(f"{name}: the copy differs")

        empty = shlex.join(["psql", "-Xq", url, "-c", f"truncate by_{name}"])
        return Contender(name, Command(["sh", "-c", f"{empty} && {shlex.join(command)}"], folder), check)

    by_psql = ["psql", "-Xq", url, "-c", r"\copy events to events.txt", "-c", r"\copy by_psql from events.txt"]
    contenders = [contender("puppi", [str(session.puppi), "run", "--force"]), contender("psql", by_psql)]
    results = measure(contenders, session.repeat)
    target = Target("puppi / psql", results["puppi"].median / results["psql"].median, "at most", 1.5)
    yield Report(f"`postgres`: {rows:,} rows out of PostgreSQL and back", results, [target])


def commits(session: Session) -> Iterator[Report]:
    """The `graph` workload, in which each asset is one commit that moves latest, on each kind of catalog."""
    pipeline, url = chains(session.scaled(20), 10), new_database("commits")
    contenders = []
    for name, options in (
        ("SQLite", ""),
        ("PostgreSQL", 'catalog: env("DB")'),
        (
            "PostgreSQL and S3",
            f'catalog: env("DB"), storage: "s3://{os.environ["PUPPI_TEST_BUCKET"]}/{uuid.uuid4().hex}"',
        ),
    ):
        folder = session.scratch / name
        puppi.deploy(session.puppi, folder, [puppi.declaration(asset) for asset in pipeline])
        config = f'import {{ env }} from "@puppi/sdk"; export default {{ {options} }};'
        write(folder, {"puppi.config.ts": config, ".env": f"DB={url}&schema=s{len(contenders)}"})
        call([session.puppi, "deploy"], folder)
        contenders.append(Contender(name, puppi.run(session.puppi, folder)))
    results = measure(contenders, session.repeat)
    rates = {f"{name}: {len(pipeline) / result.median:.0f} a second": result for name, result in results.items()}
    yield Report(f"`commits`: {len(pipeline)} small assets published", rates, [])
