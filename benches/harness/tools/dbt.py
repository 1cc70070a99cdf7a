"""dbt with DuckDB tables, enforced contracts and `not_null` constraints, on a thread per core.

The warm-up leaves the partial-parse cache that the timed runs use.
"""

import json
import os
from pathlib import Path
from typing import Any

from ..answers import Stored
from ..environments import DBT
from ..pipeline import Asset, Pipeline, quoted
from ..process import Command
from .project import Project, write

_PROJECT = {
    "name": "bench",
    "profile": "bench",
    "flags": {"send_anonymous_usage_stats": False},
    "models": {"bench": {"+materialized": "table", "+contract": {"enforced": True}}},
}


def prepare(folder: Path, pipeline: Pipeline) -> Project:
    output = {"type": "duckdb", "path": "bench.duckdb", "threads": os.cpu_count()}
    settings = {
        "dbt_project.yml": _PROJECT,
        "profiles.yml": {"bench": {"target": "main", "outputs": {"main": output}}},
        "models/schema.yml": {"version": 2, "models": [_contract(asset) for asset in pipeline]},
    }
    write(folder, {name: json.dumps(value, indent=2) for name, value in settings.items()})  # JSON is YAML.
    write(folder, {f"models/{a.name}.sql": a.duckdb_sql(lambda name: f"{{{{ ref('{name}') }}}}") for a in pipeline})
    attach = f"attach {quoted(folder / 'bench.duckdb')} as bench (read_only)"
    return Project(run(folder), lambda: Stored([attach], lambda name: f"bench.main.{name}"))


def run(folder: Path) -> Command:
    return Command([DBT.program("dbt"), "run", "--quiet", "--no-write-json", "--profiles-dir", "."], folder)


def _contract(asset: Asset) -> dict[str, Any]:
    columns = [
        {"name": c.name, "data_type": c.sql_type, "constraints": [] if c.nullable else [{"type": "not_null"}]}
        for c in asset.columns
    ]
    return {"name": asset.name, "columns": columns}
