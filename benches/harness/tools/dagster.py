"""Dagster in one process: Polars, Parquet files and a blocking pandera check.

Each check is part of its asset's step and sees the frame in memory, which spares a step and a read.
"""

from pathlib import Path

from .. import events
from ..answers import Stored
from ..environments import DAGSTER
from ..pipeline import Asset, Emit, File, Pipeline, Query, quoted
from ..process import Command
from .project import Project, write

_TYPES = {"integer": "pl.Int64", "float": "pl.Float64", "string": "pl.String", "boolean": "pl.Boolean"}

_INSTANCE = "telemetry:\n  enabled: false\n"

_PRELUDE = f"""import os

import dagster as dg
import pandera.polars as pa
import polars as pl
{events.PYTHON}
def emit_events(count, types):
    batches = (range(start, min(count, start + {events.BATCH_ROWS})) for start in range(0, count, {events.BATCH_ROWS}))
    return pl.concat([pl.from_dicts([event(id) for id in ids], schema=types) for ids in batches])

ASSETS = []

def declare(name, deps, types, required, compute):
    contract = pa.DataFrameSchema({{c: pa.Column(t, nullable=c not in required) for c, t in types.items()}})

    @dg.asset(name=name, deps=deps, check_specs=[dg.AssetCheckSpec("contract", asset=name, blocking=True)])
    def asset():
        frame = compute(types)
        with open(f"{{name}}.parquet", "wb") as file:
            frame.write_parquet(file)
            file.flush()
            os.fsync(file.fileno())
        try:
            contract.validate(frame)
            passed = True
        except pa.errors.SchemaError:
            passed = False
        return dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=passed)])

    ASSETS.append(asset)
"""

_MAIN = """
quiet = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
dg.materialize(ASSETS, instance=dg.DagsterInstance.get(), run_config=quiet)
"""


def prepare(folder: Path, pipeline: Pipeline) -> Project:
    script = "\n".join([_PRELUDE, *map(_declaration, pipeline), _MAIN])
    write(folder, {"pipeline.py": script, "home/dagster.yaml": _INSTANCE})
    return Project(
        Command([DAGSTER.program("python"), "pipeline.py"], folder, {"DAGSTER_HOME": str(folder / "home")}),
        lambda: Stored([], lambda name: quoted(folder / f"{name}.parquet")),
    )


def _declaration(asset: Asset) -> str:
    match asset.body:
        case Query(polars=str(expression)):
            compute = asset.resolve(expression, lambda name: f'pl.scan_parquet("{name}.parquet")') + ".collect()"
        case File(path):
            compute = f"pl.read_csv({str(path)!r}, schema=types)"
        case Emit(rows):
            compute = f"emit_events({rows}, types)"
        case _:
            raise ValueError(f"{asset.name} has no Polars form")
    types = ", ".join(f"{column.name!r}: {_TYPES[column.type]}" for column in asset.columns)
    return f"declare({asset.name!r}, {asset.inputs}, {{{types}}}, {asset.required}, lambda types: {compute})"
