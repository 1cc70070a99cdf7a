"""The `tpch` workload: 8 file sources and the 22 TPC-H queries, each with a contract.

The data comes from tpchgen-cli and the text of the queries from DuckDB's TPC-H extension.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from . import answers, duck
from .environments import CACHE, TPCH, cached
from .measure import Contender, Session, measure
from .peers import contender
from .pipeline import Asset, Column, File, Pipeline, Query, outputs, quoted
from .process import call
from .report import Report
from .tools import dbt, puppi

_TABLES = ("region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem")
# Only where a table can stand: two queries also have a column called `nation`.
_TABLE_REFERENCE = re.compile(rf"(\bFROM|\bJOIN|,)\s+({'|'.join(_TABLES)})\b", re.IGNORECASE)
_TYPES = {"INTEGER": "integer", "BIGINT": "integer", "HUGEINT": "integer", "DOUBLE": "float", "VARCHAR": "string"}
_SMALLEST_FACTOR = 0.01


def tpch(session: Session) -> Iterator[Report]:
    factor = max(session.scale, _SMALLEST_FACTOR)
    pipeline = _pipeline(factor)
    tools = [tool for tool in ("puppi", "dbt") if tool in session.tools]
    whole = [contender(session, tool, pipeline, probe=answers.every_row) for tool in tools]
    yield Report(f"`tpch`: scale factor {factor:g}, 8 sources and 22 queries", measure(whole, session.repeat), [])

    names = [asset.name for asset in outputs(pipeline)]
    selecting = {
        "puppi": lambda folder: puppi.run(session.puppi, folder, *names),
        "dbt": lambda folder: dbt.run(folder, *names),
    }
    queries = [Contender(each.name, selecting[each.name](session.scratch / each.name), each.check) for each in whole]
    yield Report("`tpch`: the 22 queries alone, over the stored sources", measure(queries, session.repeat), [])


def _pipeline(factor: float) -> Pipeline:
    recipe = f"{factor} {' '.join(TPCH.pins)}"
    data = cached(CACHE / "data" / f"tpch-{factor:g}", recipe, lambda folder: _generate(folder, factor))
    texts: list[str] = json.loads((data / "queries.json").read_text())
    views = [f"create view {table} as from {quoted(data / f'{table}.parquet')}" for table in _TABLES]
    described = duck.execute(views + [f"describe {each}" for each in (*_TABLES, *texts)])[len(views) :]
    sources = [
        Asset(table, _columns(description, nullable=False), File(data / f"{table}.parquet"))
        for table, description in zip(_TABLES, described[: len(_TABLES)], strict=True)
    ]
    # On less data, an aggregate of a whole table may be over no rows, and so null.
    models = [
        _model(f"q{number:02}", text, _columns(description, nullable=factor < 1 and len(description) == 1))
        for number, (text, description) in enumerate(zip(texts, described[len(_TABLES) :], strict=True), 1)
    ]
    return sources + models


def _generate(folder: Path, factor: float) -> None:
    call([TPCH.program("tpchgen-cli"), "parquet", "--scale-factor", str(factor), "--output-dir", folder])
    [extension] = TPCH.program("python").parent.parent.glob("lib/**/tpch.duckdb_extension")
    statements = [f"load {quoted(extension)}", "select query from tpch_queries() order by query_nr"]
    texts = [text.strip().rstrip(";") for [text] in duck.execute(statements, environment=TPCH)[-1]]
    (folder / "queries.json").write_text(json.dumps(texts))


def _columns(description: duck.Rows, nullable: bool) -> tuple[Column, ...]:
    return tuple(
        Column(re.sub(r"\W+", "_", name).strip("_"), _TYPES.get(sql_type, sql_type.lower()), nullable)
        for name, sql_type, *_ in description
    )


def _model(name: str, text: str, columns: tuple[Column, ...]) -> Asset:
    """The query under plain column names. A quotient of decimals is cast, as the engines differ on its type."""
    values = ", ".join(f"cast({c.name} as double) as {c.name}" if c.type == "float" else c.name for c in columns)
    query = _TABLE_REFERENCE.sub(r"\1 $\2", text)
    return Asset(
        name, columns, Query(f"select {values} from ({query}) as answer({', '.join(c.name for c in columns)})")
    )
