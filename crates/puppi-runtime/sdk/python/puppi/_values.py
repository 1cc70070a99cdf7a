"""Python's values, to and from the text in which the engine spells the types that JSON and pickle lack."""

import base64
import enum
import re
import sys
import uuid
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any

PLAIN = frozenset([type(None), bool, int, float, str, bytes])
limits: dict[str, int] = {}


class Unstorable(TypeError):
    """A value that no table can hold."""


class Moment(datetime):
    """A moment with nanoseconds, which it keeps for as long as it is not changed."""

    text = ""

    def isoformat(self, sep: str = "T", timespec: str = "auto") -> str:
        is_whole = self.text and timespec == "auto"
        return self.text.replace("T", sep).replace("Z", "+00:00") if is_whole else super().isoformat(sep, timespec)


def _moment(text: str) -> datetime:
    whole, _, fraction = text[:-1].partition(".")
    moment = (Moment if len(fraction) > 6 else datetime).fromisoformat(f"{whole}.{fraction:0<6.6}+00:00")
    if isinstance(moment, Moment):
        moment.text = text
    return moment


def _time(text: str) -> time | str:
    whole, _, fraction = text.partition(".")
    return text if len(fraction) > 6 else time.fromisoformat(f"{whole}.{fraction:0<6}")


def _length(text: str) -> timedelta | str:
    found = re.fullmatch(r"P(?:(-?\d+)D)?(?:T(?:(-?\d+)H)?(?:(-?\d+)M)?(?:(-?\d+(?:\.\d{1,6})?)S)?)?", text)
    if not found:
        return text
    days, hours, minutes, seconds = (part or "0" for part in found.groups())
    return timedelta(int(days), hours=int(hours), minutes=int(minutes), microseconds=int(Decimal(seconds) * 10**6))


def _or_text(read: Callable[[str], object]) -> Callable[[str], object]:
    """What Python's type cannot hold stays text, such as a year after 9999 or an interval of months."""

    def careful(text: str) -> object:
        try:
            return read(text)
        except (ValueError, OverflowError):
            return text

    return careful


READERS: dict[str, Callable[[Any], object]] = {
    "float": float,
    "decimal": Decimal,
    "binary": base64.b64decode,
    "timestamp": _or_text(_moment),
    "date": _or_text(date.fromisoformat),
    "time": _or_text(_time),
    "interval": _or_text(_length),
}


def members(value: Any) -> Mapping[Any, Any] | None:
    """The fields of whatever can stand for a row."""
    if isinstance(value, Mapping):
        return value
    kind = type(value)
    if hasattr(kind, "__dataclass_fields__"):
        return {field.name: getattr(value, field.name) for field in sys.modules["dataclasses"].fields(value)}
    if hasattr(kind, "model_fields"):
        return dict(value)
    fields: Mapping[Any, Any] | None = value._asdict() if hasattr(kind, "_asdict") else None
    return fields


def tagged(value: Any, depth: int = 0) -> Any:
    """As plain data, in which a tuple is the name of a type and a value's text."""
    kind = type(value)
    if kind in PLAIN:
        return value
    if kind not in _TAGGERS:
        _TAGGERS[kind] = _tagger(kind)
    if tag := _TAGGERS[kind]:
        return tag(value)
    if depth >= limits["jsonDepth"]:
        raise Unstorable(f"a cycle, or JSON nested more than {limits['jsonDepth']} deep")
    if (fields := members(value)) is not None:
        return {tagged(name): tagged(inner, depth + 1) for name, inner in fields.items()}
    if isinstance(value, set | frozenset):
        return [tagged(item, depth + 1) for item in sorted(value, key=repr)]
    if isinstance(value, list | tuple | range) or (hasattr(kind, "tolist") or hasattr(kind, "to_list")):
        return [tagged(item, depth + 1) for item in value]
    raise Unstorable(f"a value of the type {kind.__qualname__}")


def _timestamp(value: datetime) -> tuple[str, str]:
    if value.tzinfo is None:
        return "timestamp", value.isoformat() + "Z"
    in_utc = value if value.tzinfo is timezone.utc else value.astimezone(timezone.utc)
    return "timestamp", in_utc.isoformat()


def _decimal(value: Decimal) -> object:
    if not value.is_finite():
        return float(value)
    return ("decimal", f"{value:f}") if abs(value.adjusted()) < 1000 else str(value)


def _interval(value: timedelta) -> tuple[str, str]:
    micros = (value.days * 86400 + value.seconds) * 10**6 + value.microseconds
    return _nanoseconds(micros * 1000 + getattr(value, "nanoseconds", 0))


def _nanoseconds(nanos: int) -> tuple[str, str]:
    return "interval", f"PT{'-' * (nanos < 0)}{abs(nanos) // 10**9}.{abs(nanos) % 10**9:09}S"


def _numpy(value: Any) -> object:
    if value.dtype.kind not in "mM":
        plain = value.item()
        return tagged(plain) if type(plain) is not type(value) else float(value)
    if value != value:
        return None
    if value.dtype.kind == "m":
        return (
            _nanoseconds(int(value.astype("m8[ns]").astype("int64")))
            if type(value.item()) is int
            else tagged(value.item())
        )
    return ("timestamp", f"{value}Z") if type(value.item()) is int else tagged(value.item())


def _tagger(kind: type) -> Callable[[Any], object] | None:
    """How to spell a value that has no others inside it."""
    home = kind.__module__.partition(".")[0]
    if home == "pandas" and kind.__name__ in ("NaTType", "NAType"):
        return lambda _: None
    if home == "numpy" and issubclass(kind, sys.modules["numpy"].generic):
        return _numpy
    by_base: list[tuple[Any, Callable[[Any], object]]] = [
        (enum.Enum, lambda value: tagged(value.value)),
        (datetime, _timestamp),
        (date, lambda value: ("date", value.isoformat())),
        (time, lambda value: ("time", value.isoformat())),
        (timedelta, _interval),
        (Decimal, _decimal),
        (uuid.UUID, str),
        (int, int.__int__),
        (float, float.__float__),
        (str, lambda value: "".join([value, ""])),
        (bytes | bytearray | memoryview, bytes),
    ]
    is_text = (
        home in ("pathlib", "ipaddress") or kind.__name__ in ("Period", "Interval") or kind.__name__.endswith("Url")
    )
    return next((tag for base, tag in by_base if issubclass(kind, base)), str if is_text else None)


_TAGGERS: dict[type, Callable[[Any], object] | None] = {}
