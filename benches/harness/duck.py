"""SQL in DuckDB, for making data and reading answers. Never timed."""

import json
from pathlib import Path
from typing import Any

from .environments import DUCKDB, Environment
from .process import call

Rows = list[list[Any]]

_SCRIPT = """
import duckdb, json, sys
with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
    db.execute("set enable_progress_bar = false")
    print(json.dumps([db.execute(sql).fetchall() for sql in sys.argv[1:]], default=str))
"""


def execute(statements: list[str], cwd: Path | None = None, environment: Environment = DUCKDB) -> list[Rows]:
    """The rows of each statement. Decimals and dates come as strings."""
    results: list[Rows] = json.loads(call([environment.program("python"), "-c", _SCRIPT, *statements], cwd))
    return results
