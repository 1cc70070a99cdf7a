"""The cache folder, and the virtual environments in it that hold the peers."""

import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .process import call, say

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "puppi" / "benches"


def cached(folder: Path, recipe: str, make: Callable[[Path], object]) -> Path:
    """Fill `folder` with `make`, unless the same recipe has already filled it to the end."""
    stamp = folder / "recipe.txt"
    if not stamp.exists() or stamp.read_text() != recipe:
        say(f"making {folder}")
        make(emptied(folder))
        stamp.write_text(recipe)
    return folder


def emptied(folder: Path) -> Path:
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    return folder


@dataclass(frozen=True)
class Environment:
    name: str
    pins: tuple[str, ...]

    def program(self, name: str) -> Path:
        """The path of one of this environment's programs, installed on first use."""
        return cached(CACHE / "environments" / self.name, " ".join(self.pins), self._install) / "bin" / name

    def _install(self, folder: Path) -> None:
        call([sys.executable, "-m", "venv", folder])
        # A binary wheel where there is one: a peer built from source here might not be at its best.
        call([folder / "bin" / "python", "-m", "pip", "install", "--prefer-binary", *self.pins])


_DUCKDB = "duckdb==2.0.1"

DUCKDB = Environment("duckdb", (_DUCKDB,))
DAGSTER = Environment("dagster", ("dagster==1.13.35", "polars==2.2.0", "pandera[polars]==0.37.1"))
DBT = Environment("dbt", ("dbt-core==1.11.16", "dbt-duckdb==1.11.1", _DUCKDB))
SQLMESH = Environment("sqlmesh", ("sqlmesh==0.236.4", "duckdb==1.5.6"))  # It refuses DuckDB 2.
# The extension is here for the text of the queries alone, and loads only into the DuckDB it was built for.
TPCH = Environment("tpch", ("tpchgen-cli==4.0.0", "duckdb-extension-tpch==1.5.5", "duckdb==1.5.5"))
TPCDS = Environment("tpcds", ("duckdb-extension-tpcds==2.0.0", "duckdb==2.0.0"))
