"""The columns of a dataclass, a TypedDict, a NamedTuple or a pydantic model. No validator of theirs is called."""

import enum
import sys
import types
import typing
import uuid
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

TYPES: list[tuple[Any, str]] = [
    (bool, "boolean"),
    (int, "integer"),
    (float, "float"),
    (str | uuid.UUID, "string"),
    (datetime, "timestamp"),
    (date, "date"),
    (time, "time"),
    (timedelta, "interval"),
    (Decimal, "decimal"),
    (bytes, "binary"),
]
PYDANTIC_ENDINGS = {"Datetime": "timestamp", "Date": "date", "Url": "string", "Str": "string"}


def columns_of(kind: Any) -> list[dict[str, Any]] | None:
    if hasattr(kind, "model_fields"):
        hints = {name: field.annotation for name, field in kind.model_fields.items()}
    elif any(hasattr(kind, mark) for mark in ("__dataclass_fields__", "__required_keys__", "_fields")):
        hints = typing.get_type_hints(kind, include_extras=True)
    else:
        return None
    if hasattr(kind, "__dataclass_fields__"):
        hints = {field.name: hints[field.name] for field in sys.modules["dataclasses"].fields(kind)}
    columns = []
    for name, hint in hints.items():
        kinds = _kinds(hint)
        # A TypedDict does not see these two marks in annotations that are text.
        mark = getattr(typing.get_origin(hint), "_name", None)
        is_optional = mark == "NotRequired" or (mark != "Required" and name in getattr(kind, "__optional_keys__", ()))
        named = kinds - {"null"}
        widest = named - {"integer"} if named in ({"integer", "float"}, {"integer", "decimal"}) else named
        spelling = widest.pop() if len(widest) == 1 else "json"
        columns.append({"name": name, "type": spelling, "nullable": "null" in kinds, "optional": is_optional})
    return columns


def _kinds(hint: Any) -> set[str]:
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if hint is None or hint is type(None):
        return {"null"}
    if origin in (typing.Union, types.UnionType):
        return set().union(*map(_kinds, inner))
    if origin is typing.Literal:
        return set().union(*(_kinds(type(value)) for value in inner))
    if origin is typing.Annotated or getattr(origin, "_name", None) in ("Required", "NotRequired", "ReadOnly", "Final"):
        return _kinds(inner[0])
    if alias := getattr(hint, "__supertype__", None) or getattr(hint, "__value__", None):
        return _kinds(alias)
    if hint in (Any, object):
        return {"json", "null"}
    if origin or not isinstance(hint, type):
        return {"json"}
    if issubclass(hint, enum.Enum):
        return set().union(*(_kinds(type(member.value)) for member in hint))
    endings = PYDANTIC_ENDINGS if hint.__module__.startswith("pydantic") else {}
    named = [name for base, name in TYPES if issubclass(hint, base)]
    return {[*named, *(name for ending, name in endings.items() if hint.__name__.endswith(ending)), "json"][0]}
