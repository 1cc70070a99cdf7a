"""The `tpch`, `tpcds` and `spill` workloads: Parquet sources and a benchmark's queries as models, each with a contract.

DuckDB's extensions give the text of the queries and TPC-DS's data. TPC-H's data comes from tpchgen-cli.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from . import answers, duck
from .environments import CACHE, TPCDS, TPCH, Environment, cached
from .measure import Session, measure
from .peers import contender, lead
from .pipeline import Asset, Column, File, Pipeline, Query, quoted
from .process import call
from .report import Report, Target

_TYPES = {"INTEGER": "integer", "BIGINT": "integer", "HUGEINT": "integer", "DOUBLE": "float", "VARCHAR": "string"}
_SMALLEST_FACTOR = 0.01


def tpch(session: Session) -> Iterator[Report]:
    yield _beside_dbt(session, "tpch", tpch_pipeline)


def tpcds(session: Session) -> Iterator[Report]:
    yield _beside_dbt(session, "tpcds", tpcds_pipeline)


def spill(session: Session) -> Iterator[Report]:
    factor = max(10 * session.scale, _SMALLEST_FACTOR)
    whole = contender(session, "puppi", tpch_pipeline(factor), probe=answers.every_row)
    limited = replace(whole, command=replace(whole.command, env={"PUPPI_SQL_MEMORY": "1G"}))
    results = measure([limited], session.repeat)
    target = Target("puppi's peak", results["puppi"].peak_mib, "under", 1536, " MiB")
    yield Report(f"`spill`: TPC-H at scale factor {factor:g} with PUPPI_SQL_MEMORY=1G", results, [target])


def _beside_dbt(session: Session, name: str, make: Callable[[float], Pipeline]) -> Report:
    factor = max(session.scale, _SMALLEST_FACTOR)
    pipeline, tools = make(factor), [tool for tool in ("puppi", "dbt") if tool in session.tools]
    results = measure([contender(session, tool, pipeline, probe=answers.every_row) for tool in tools], session.repeat)
    own, theirs = (results[tool].peak_mib if tool in results else None for tool in ("puppi", "dbt"))
    memory = Target("puppi's peak / dbt's", own / theirs if own and theirs else None, "at most", 1)
    return Report(f"`{name}`: scale factor {factor:g}, {len(pipeline)} assets", results, [lead(results, 2.5), memory])


def tpch_pipeline(factor: float) -> Pipeline:
    def generate(folder: Path) -> None:
        call([TPCH.program("tpchgen-cli"), "parquet", "--scale-factor", str(factor), "--output-dir", folder])

    return _pipeline(TPCH, factor, generate, dialect="postgres")


def tpcds_pipeline(factor: float) -> Pipeline:
    def generate(folder: Path) -> None:
        steps = [_load(TPCDS), f"call dsdgen(sf = {factor})", "export database '.' (format parquet)"]
        duck.execute(steps, folder, TPCDS)

    return _pipeline(TPCDS, factor, generate, dialect="duckdb")


def _load(suite: Environment) -> str:
    [extension] = suite.program("python").parent.parent.glob(f"lib/**/{suite.name}.duckdb_extension")
    return f"load {quoted(extension)}"


def _pipeline(suite: Environment, factor: float, generate: Callable[[Path], None], dialect: str) -> Pipeline:
    name, recipe = f"{suite.name}-{factor:g}", f"{factor} {' '.join(suite.pins)}"
    files = sorted(cached(CACHE / "data" / name, recipe, generate).glob("*.parquet"))
    described = cached(CACHE / "data" / f"{name}-columns", recipe, lambda folder: _describe(folder, suite, files))
    texts, columns = json.loads((described / "columns.json").read_text())
    tables = [file.stem for file in files]
    assets = [
        Asset(file.stem, tuple(Column(*each) for each in own), File(file))
        for file, own in zip(files, columns, strict=False)
    ]
    for number, (text, own) in enumerate(zip(texts, columns[len(files) :], strict=True), 1):
        # Some queries give two columns one name. A quotient of decimals is cast, as the engines differ on its type.
        result = tuple(Column(f"c{place}", kind, nullable) for place, (_, kind, nullable) in enumerate(own))
        values = ", ".join(f"cast({c.name} as double) as {c.name}" if c.type == "float" else c.name for c in result)
        sql = f"select {values} from ({text}\n) as answer({', '.join(c.name for c in result)})"
        reads = tuple(table for table in tables if re.search(rf"(\bfrom|\bjoin|,)\s+{table}\b", text, re.IGNORECASE))
        assets.append(Asset(f"q{number:02}", result, Query(sql, dialect=dialect, also_reads=reads)))
    return assets


def _describe(folder: Path, suite: Environment, files: list[Path]) -> None:
    """Save the queries, and for each table and query its columns' names, types and whether they have nulls."""
    listing = [_load(suite), f"select query from {suite.name}_queries() order by query_nr"]
    texts = [text.strip().rstrip(";") for [text] in duck.execute(listing, environment=suite)[-1]]
    views = [f"create view {file.stem} as from {quoted(file)}" for file in files]
    relations = [file.stem for file in files] + [f"({text}\n)" for text in texts]
    questions = [
        form.format(each)
        for each in relations
        for form in ("describe from {}", "select count(columns(*)) < count(*) from {}")
    ]
    found = duck.execute(views + questions, folder)[len(views) :]
    columns = [
        [(name, _TYPES.get(kind, kind.lower()), null) for (name, kind, *_), null in zip(own, nulls, strict=True)]
        for own, [nulls] in zip(found[::2], found[1::2], strict=True)
    ]
    (folder / "columns.json").write_text(json.dumps([texts, columns]))
