"""Checking what a tool stored against what DuckDB computes straight from the pipeline's description."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from hashlib import sha256
from itertools import zip_longest
from pathlib import Path
from typing import Any

from . import duck, events
from .environments import CACHE, cached
from .pipeline import Asset, Emit, Pipeline, outputs
from .process import Failure


@dataclass(frozen=True)
class Stored:
    """How DuckDB reads a tool's tables: statements to run first, then the relation for an asset's name."""

    setup: list[str]
    relation: Callable[[str], str]


def digest(asset: Asset, relation: str) -> str:
    """A row count and a hash of every value, in any row order. Floats count to the cent."""
    values = ", ".join(
        f"round({c.name} * 100)::bigint" if c.type == "float" else f"{c.name}::{c.sql_type}" for c in asset.columns
    )
    return f"select count(*), sum(hash({values})) from {relation}"


def every_row(asset: Asset, relation: str) -> str:
    """The rows themselves, for small results whose floats are not whole cents."""
    values = ", ".join(f"{c.name}::{c.sql_type}" for c in asset.columns)
    return f"select {values} from {relation} order by all"


Probe = Callable[[Asset, str], str]


def check(tool: str, stored: Stored, pipeline: Pipeline, probe: Probe = digest) -> None:
    assets = outputs(pipeline)
    probes = [probe(asset, stored.relation(asset.name)) for asset in assets]
    answers = duck.execute(stored.setup + probes)[len(stored.setup) :]
    for asset, got, expected in zip(assets, answers, _expected(pipeline, probe), strict=True):
        for row, wanted in zip_longest(got, expected):
            if row is None or wanted is None or not all(map(_same, row, wanted)):
                raise Failure(f"OUTPUTS DISAGREE: {tool} has {row} in {asset.name}, where DuckDB computes {wanted}")


def _expected(pipeline: Pipeline, probe: Probe) -> list[duck.Rows]:
    views = [
        f"create view {asset.name} as "
        + (events.sql(asset.body.rows) if isinstance(asset.body, Emit) else asset.duckdb_sql(str))
        for asset in pipeline
    ]
    statements = views + [probe(asset, asset.name) for asset in outputs(pipeline)]

    def compute(folder: Path) -> None:
        (folder / "answers.json").write_text(json.dumps(duck.execute(statements, folder)[len(views) :]))

    recipe = "\n".join([*statements, events.sql(0)])  # A CSV file changes with the formula of its rows.
    folder = cached(CACHE / "answers" / sha256(recipe.encode()).hexdigest()[:16], recipe, compute)
    expected: list[duck.Rows] = json.loads((folder / "answers.json").read_text())
    return expected


def _same(got: Any, wanted: Any) -> bool:
    # A decimal comes as text, with as many zeros as its scale.
    if isinstance(got, float) or isinstance(wanted, float):
        return None not in (got, wanted) and math.isclose(float(got), float(wanted), rel_tol=1e-9)
    try:
        return bool(got == wanted) or Decimal(got) == Decimal(wanted)
    except (InvalidOperation, TypeError):
        return False
