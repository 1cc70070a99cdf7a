"""A pipeline, described once for every tool to build in its own way."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from string import Template

_SQL_TYPES = {"integer": "bigint", "float": "double", "string": "varchar", "boolean": "boolean", "date": "date"}


@dataclass(frozen=True)
class Column:
    name: str
    type: str  # As puppi names it; a decimal also has its precision and scale: `decimal(15,2)`.
    nullable: bool = False

    @property
    def sql_type(self) -> str:
        return _SQL_TYPES.get(self.type, self.type)


@dataclass(frozen=True)
class Query:
    sql: str  # `$name` stands for the asset of that name.
    polars: str | None = None  # The same as an expression, in which `$name` is a lazy frame.
    dialect: str = "postgres"  # In puppi. Its peers run DuckDB.
    also_reads: tuple[str, ...] = ()  # The assets that `sql` names as they are.


@dataclass(frozen=True)
class File:
    path: Path


@dataclass(frozen=True)
class Emit:
    rows: int


@dataclass(frozen=True)
class Asset:
    name: str
    columns: tuple[Column, ...]
    body: Query | File | Emit

    @property
    def inputs(self) -> list[str]:
        if not isinstance(self.body, Query):
            return []
        return [*Template(self.body.sql).get_identifiers(), *self.body.also_reads]

    @property
    def required(self) -> list[str]:
        return [column.name for column in self.columns if not column.nullable]

    def resolve(self, text: str, reference: Callable[[str], str]) -> str:
        """Put a tool's own way of naming an input in place of each `$name`."""
        return Template(text).substitute({name: reference(name) for name in self.inputs})

    def duckdb_sql(self, reference: Callable[[str], str]) -> str:
        """The query that makes this asset in DuckDB, with exactly the declared types."""
        match self.body:
            case Query(sql, also_reads=names):
                comments = "".join(f"-- {reference(name)}\n" for name in names)
                source = f"({comments}{self.resolve(sql, reference)}) as result"
            case File(path) if path.suffix == ".csv":
                types = ", ".join(f"'{column.name}': '{column.sql_type}'" for column in self.columns)
                source = f"read_csv({quoted(path)}, header = true, auto_detect = false, columns = {{{types}}})"
            case File(path):
                source = f"read_parquet({quoted(path)})"
            case Emit():
                raise ValueError(f"{self.name} is made by user code, not by SQL")
        casts = ", ".join(f"cast({c.name} as {c.sql_type}) as {c.name}" for c in self.columns)
        return f"select {casts} from {source}"


Pipeline = list[Asset]  # In dependency order.


def outputs(pipeline: Pipeline) -> list[Asset]:
    """The assets that no other reads."""
    read = {name for asset in pipeline for name in asset.inputs}
    return [asset for asset in pipeline if asset.name not in read]


def quoted(path: Path) -> str:
    """A path as an SQL string."""
    return "'" + str(path).replace("'", "''") + "'"
