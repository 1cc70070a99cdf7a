"""The options of a declaration, for type checkers and editors. The manual's reference says what each does."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from ._asset import Asset, Env
from ._context import CheckContext, RunContext, SqlContext, Verdict

Names = str | Sequence[str]
ByColumn = Names | Mapping[str, Names]
Sql = str | Callable[[SqlContext], str]


class Check(TypedDict, total=False):
    severity: Literal["block", "warn"]


class Unique(Check, total=False):
    columns: Names
    scope: Literal["table", "batch"]


class Rule(Check, total=False):
    expect: str
    sql: Sql
    tolerance: float


class Reference(Check, total=False):
    asset: str | Asset
    column: str
    columns: Mapping[str, str]
    tolerance: float


class Volume(Check, total=False):
    min: int
    max: int
    max_drop: float
    max_growth: float
    scope: Literal["table", "batch"]


class Freshness(Check, total=False):
    column: str
    max_age: str


class Drift(Check, total=False):
    columns: Names
    sensitivity: Literal["low", "medium", "high"] | float


class Custom(Check, total=False):
    run: Callable[[CheckContext], Verdict | Any]


class Checks(TypedDict, total=False):
    schema_contract: Check
    unique: Unique | Sequence[Unique]
    rules: Mapping[str, Rule]
    references: Mapping[str, Reference]
    volume: Volume
    freshness: Freshness
    drift: Drift
    custom: Mapping[str, Custom]


class Schedule(TypedDict, total=False):
    cron: str
    timezone: str
    every: str


class SetAside(TypedDict, total=False):
    max_share: float
    max_rows: int


class Partitioning(TypedDict, total=False):
    by: Literal["hour", "day", "month"]
    column: str
    start: str
    end: str
    timezone: str
    lookback: int
    current: bool


class Retention(TypedDict, total=False):
    keep: int
    max_age: str


class Cluster(TypedDict):
    ballista: str | Env


class FromFile(TypedDict, total=False):
    path: str
    format: Literal["csv", "tsv", "jsonl", "json", "parquet", "xlsx"]
    delimiter: str
    quote: str | Literal[False]
    escape: str
    trim: bool
    encoding: str
    skip: int
    header: bool | Sequence[str]
    sheet: str | int
    date_format: ByColumn
    decimal_mark: Literal[".", ","]
    nulls: ByColumn
    file_column: str
    on_change: Literal["replace", "append"]
    on_hold: Literal["wait", "continue"]
    settle: str


class FromPostgres(TypedDict, total=False):
    url: str | Env
    query: str
    lookback: str


class ToFile(TypedDict, total=False):
    path: str
    format: Literal["csv", "jsonl", "json", "parquet"]
    escape_formulas: bool


class ToPostgres(TypedDict, total=False):
    url: str | Env
    table: str
    schema: str


class CommonOptions(TypedDict, total=False):
    description: str
    tags: Sequence[str]
    always: bool
    timeout: str
    retries: int
    schedule: Schedule


class ModelOptions(CommonOptions, total=False):
    run: Callable[[RunContext], object]
    sql: Sql
    schema: Mapping[str, str] | Mapping[str, Sequence[Mapping[str, object]]] | type
    contract: str
    set_aside: SetAside
    checks: Checks
    mode: Literal["full", "incremental", "history"]
    cursor: str
    primary_key: Names
    deleted: str
    existing_keys: Sql
    partition: Partitioning
    on_code_change: Literal["rebuild", "keep"]
    compute: Literal["local"] | Cluster
    dialect: Literal["postgres", "duckdb"]
    deps: Sequence[str | Asset]
    retention: Retention


class SourceOptions(ModelOptions, total=False):
    file: str | FromFile
    postgres: FromPostgres


class DestinationOptions(CommonOptions, total=False):
    file: str | ToFile
    postgres: ToPostgres
    delta: str
    write: Literal["replace", "append", "merge"]
    primary_key: Names
    on_new_column: Literal["fail", "add"]
