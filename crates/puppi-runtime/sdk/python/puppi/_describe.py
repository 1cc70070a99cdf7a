"""A declaration as JSON, for the engine to validate. Nothing is judged here."""

import math
import os
from collections.abc import Mapping
from datetime import date
from typing import Any

from ._asset import Asset, Env
from ._context import SqlContext
from ._schema import columns_of


def describe(asset: Asset) -> dict[str, Any]:
    asked: list[str] = []
    options = _plain(asset._options, (), SqlContext(asset.key, asked))
    return {"role": asset._role, "options": options, "asked": list(dict.fromkeys(asked))}


def _plain(value: Any, path: tuple[str, ...], ctx: SqlContext) -> Any:
    if len(path) > 8:
        return {"$other": "a dict nested too deeply"}
    if isinstance(value, Asset | Env):
        return value.key if isinstance(value, Asset) else {"$env": value.name}
    if isinstance(value, type):
        is_schema = path == ("schema",) and (columns := columns_of(value)) is not None
        return {"columns": columns} if is_schema else {"$other": f"the class {value.__name__}"}
    if callable(value):
        is_sql = path == ("existing_keys",) or (path[-1] == "sql" and path[1:2] != ("custom",))
        return _plain(value(ctx), (*path, "result"), ctx) if is_sql else {"$function": ""}
    if isinstance(value, Mapping):
        return {str(name): _plain(inner, (*path, str(name)), ctx) for name, inner in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = value if isinstance(value, list | tuple) else sorted(value, key=repr)
        return [_plain(item, (*path, ""), ctx) for item in items]
    if isinstance(value, os.PathLike) or type(value) is date:
        # A path in the project's folder is the same on every machine.
        return str(value).removeprefix(os.getcwd() + "/")
    fits_json = value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    return value if fits_json else {"$other": f"a {type(value).__name__}"}
