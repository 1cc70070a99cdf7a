"""DuckDB alone, writing each asset as zstd Parquet: no checks, no catalog."""

from pathlib import Path

from ..answers import Stored
from ..environments import DUCKDB
from ..pipeline import Pipeline, quoted
from ..process import Command
from .project import Project, write

_SCRIPT = 'import duckdb\n\nduckdb.execute(open("pipeline.sql").read())\n'


def prepare(folder: Path, pipeline: Pipeline) -> Project:
    def file(name: str) -> str:
        return quoted(folder / f"{name}.parquet")

    copies = (f"copy ({a.duckdb_sql(file)}) to {file(a.name)} (format parquet, compression zstd);\n" for a in pipeline)
    write(folder, {"pipeline.sql": "".join(copies), "pipeline.py": _SCRIPT})
    return Project(Command([DUCKDB.program("python"), "pipeline.py"], folder), lambda: Stored([], file))
