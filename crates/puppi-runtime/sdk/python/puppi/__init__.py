"""Declare a project's assets with `source`, `model` and `destination`, or read its tables with `open`."""

from ._asset import Asset, Env
from ._context import CheckContext, Context, Partition, RunContext, SqlContext, Verdict
from ._declare import destination, env, model, source
from ._notebook import Project, open
from ._table import PuppiError, Row, Table

__all__ = [
    "Asset",
    "CheckContext",
    "Context",
    "Env",
    "Partition",
    "Project",
    "PuppiError",
    "Row",
    "RunContext",
    "SqlContext",
    "Table",
    "Verdict",
    "destination",
    "env",
    "model",
    "open",
    "source",
]
