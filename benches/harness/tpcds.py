"""The `tpcds` workload: 24 file sources and the 99 TPC-DS queries as they are written, in DuckDB's dialect.

DuckDB's TPC-DS extension makes the data and the text of the queries, and DuckDB's rows are the answers.
"""

import json
import shlex
from collections.abc import Iterator
from pathlib import Path

from . import answers, duck
from .environments import CACHE, TPCDS, cached
from .measure import Contender, Session, measure
from .pipeline import quoted
from .process import Failure, call
from .report import Report
from .tools import puppi

_SMALLEST_FACTOR = 0.01


def tpcds(session: Session) -> Iterator[Report]:
    factor = max(session.scale, _SMALLEST_FACTOR)
    recipe = f"{factor} {' '.join(TPCDS.pins)}"
    data = cached(CACHE / "data" / f"tpcds-{factor:g}", recipe, lambda folder: _generate(folder, factor))
    queries: dict[str, tuple[str, duck.Rows]] = json.loads((data / "queries.json").read_text())
    sources = [f"source({json.dumps({'key': file.stem, 'file': str(file)})});" for file in data.glob("*.parquet")]
    models = [
        f"model({json.dumps({'key': name, 'dialect': 'duckdb', 'sql': sql})});" for name, (sql, _) in queries.items()
    ]
    folder = session.scratch / "puppi"
    puppi.deploy(session.puppi, folder, sources + models)

    def check() -> None:
        for name in queries:
            export = shlex.join([str(session.puppi), "query", f"select * from {name}", "--format", "parquet"])
            call(["sh", "-c", f"{export} > {name}.parquet"], folder)
        stored = duck.execute([f"select * from '{name}.parquet' order by all" for name in queries], folder)
        wrong = [name for name, rows in zip(queries, stored, strict=True) if not answers.agree(rows, queries[name][1])]
        if wrong:
            raise Failure(f"OUTPUTS DISAGREE: puppi does not have DuckDB's rows in {', '.join(wrong)}")

    contender = Contender("puppi", puppi.run(session.puppi, folder), check)
    yield Report(
        f"`tpcds`: scale factor {factor:g}, 24 sources and 99 queries", measure([contender], session.repeat), []
    )


def _generate(folder: Path, factor: float) -> None:
    [extension] = TPCDS.program("python").parent.parent.glob("lib/**/tpcds.duckdb_extension")
    statements = [f"load {quoted(extension)}", f"call dsdgen(sf = {factor})", "export database '.' (format parquet)"]
    texts = duck.execute([*statements, "select query from tpcds_queries() order by query_nr"], folder, TPCDS)[-1]
    texts = [text.strip().rstrip(";") for [text] in texts]
    views = [f"create view {file.stem} as from {quoted(file)}" for file in folder.glob("*.parquet")]
    described = duck.execute(views + [f"describe {text}" for text in texts])[len(views) :]
    # Some queries give two columns one name, which a table cannot have.
    named = [
        f"select * from ({text}\n) answer({', '.join(f'c{at}' for at in range(len(columns)))})"
        for text, columns in zip(texts, described, strict=True)
    ]
    rows = duck.execute(views + [f"{text} order by all" for text in named])[len(views) :]
    queries = {f"q{number:02}": each for number, each in enumerate(zip(named, rows, strict=True), 1)}
    (folder / "queries.json").write_text(json.dumps(queries))
