"""The workload `dbt`: one dbt project, built and parsed by dbt and by puppi from a clean folder."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from .environments import DBT
from .measure import Result, Results, Session
from .peers import lead
from .process import Command, Failure, call
from .report import Report
from .tools import dbt
from .tools.project import write

_ROWS = 100
_CHAIN = 10


def _write(folder: Path, models: int, tests_each: int, seeds: int) -> None:
    """Chains of ten models below the seeds. Each calls a macro, and adds 1 to `v`."""
    dbt.configure(folder, {"+materialized": "table"})
    rows = "id,v,kind\n" + "".join(f"{row},0,{'abc'[row % 3]}\n" for row in range(_ROWS))
    files = {f"seeds/s{number}.csv": rows for number in range(seeds)}
    files["macros/next.sql"] = "{% macro next_of(name) %}{{ name }} + 1{% endmacro %}"
    accepted = {"accepted_values": {"arguments": {"values": list("abc")}}}
    related = {"relationships": {"arguments": {"to": "ref('s0')", "field": "id"}}}
    tests = ["unique", "not_null", related, accepted][:tests_each]
    columns = [{"name": "id", "data_tests": tests[:3]}, {"name": "kind", "data_tests": tests[3:]}]
    for number in range(models):
        above = f"m{number - 1}" if number % _CHAIN else f"s{number // _CHAIN % seeds}"
        query = f"select id, {{{{ next_of('v') }}}} as v, kind from {above}"
        files[f"models/m{number}.sql"] = f"with {above} as (select * from {{{{ ref('{above}') }}}})\n{query}"
        files[f"models/m{number}.yml"] = json.dumps({"models": [{"name": f"m{number}", "columns": columns}]})
    write(folder, files)


def _measure(session: Session, project: Path, commands: dict[str, list[str]]) -> Results:
    """Each run has a new copy. The last of each tool is left, under the tool's name."""
    results: Results = {tool: Result([], None) for tool in commands if tool in session.tools}
    for _ in range(1 + session.repeat):
        for tool, result in results.items():
            shutil.rmtree(session.scratch / tool, ignore_errors=True)
            folder = shutil.copytree(project, session.scratch / tool)
            program = session.puppi if tool == "puppi" else DBT.program("dbt")
            result.times.append(Command([program, *commands[tool], "--quiet"], folder).seconds())
    for result in results.values():
        del result.times[0]  # The warm-up.
    return results


def projects(session: Session) -> Iterator[Report]:
    for models, tests_each, seeds, target in ((5, 4, 3, 20), (session.scaled(200), 2, 3, 15)):
        _write(session.scratch / str(models), models, tests_each, seeds)
        results = _measure(session, session.scratch / str(models), {"puppi": ["run"], "dbt": ["build"]})
        if "puppi" in results:
            query = [str(session.puppi), "query", "--json", f"select count(*) as n, max(v) as v from m{models - 1}"]
            if json.loads(call(query, session.scratch / "puppi")) != [{"n": _ROWS, "v": (models - 1) % _CHAIN + 1}]:
                raise Failure("puppi built the wrong rows")
        yield Report(f"`dbt`: {models} models and {models * tests_each} tests", results, [lead(results, target)])
    models = session.scaled(2000)
    _write(session.scratch / "large", models, 2, 3)
    results = _measure(session, session.scratch / "large", {"puppi": ["deploy"], "dbt": ["parse"]})
    yield Report(f"`dbt`: a deploy of {models:,} models, beside `dbt parse`", results, [lead(results, 20)])
