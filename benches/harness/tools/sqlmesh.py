"""SQLMesh with DuckDB tables and blocking `not_null` audits. A restating plan builds everything again."""

import json
from pathlib import Path

from ..answers import Stored
from ..environments import SQLMESH
from ..pipeline import Asset, Pipeline, quoted
from ..process import Command
from .project import Project, write

_CONFIG = {
    "gateways": {"main": {"connection": {"type": "duckdb", "database": "bench.duckdb"}}},
    "default_gateway": "main",
    "model_defaults": {"dialect": "duckdb"},
    "disable_anonymized_analytics": True,
}


def prepare(folder: Path, pipeline: Pipeline) -> Project:
    write(folder, {"config.yaml": json.dumps(_CONFIG, indent=2)})  # JSON is YAML.
    write(folder, {f"models/{asset.name}.sql": _model(asset) for asset in pipeline})
    plan: list[str | Path] = [SQLMESH.program("sqlmesh"), "plan", "--auto-apply", "--no-prompts", "--skip-tests"]
    env = {"SQLMESH_HOME": str(folder / "home")}
    Command(plan, folder, env).output()  # Only what has been planned once can be restated.
    roots = [f"--restate-model=assets.{asset.name}" for asset in pipeline if not asset.inputs]
    attach = f"attach {quoted(folder / 'bench.duckdb')} as bench (read_only)"
    return Project(Command([*plan, *roots], folder, env), lambda: Stored([attach], lambda name: f"bench.assets.{name}"))


def _model(asset: Asset) -> str:
    return f"""MODEL (
  name assets.{asset.name},
  kind FULL,
  columns ({", ".join(f"{column.name} {column.sql_type}" for column in asset.columns)}),
  audits (not_null(columns := ({", ".join(asset.required)})))
);

{asset.duckdb_sql(lambda name: f"assets.{name}")}
"""
