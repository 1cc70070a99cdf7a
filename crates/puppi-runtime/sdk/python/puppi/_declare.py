"""The functions that declare assets."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._asset import Asset, Env

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._options import DestinationOptions, ModelOptions, SourceOptions


def source(*, key: str, **options: Unpack[SourceOptions]) -> Asset:
    """Declares an asset that brings data in. Every run builds it. With no `file`, `postgres` or `sql`, it decorates a function."""
    return Asset("source", {"key": key, **options})


def model(*, key: str, **options: Unpack[ModelOptions]) -> Asset:
    """Declares an asset made from other assets. With no `sql`, it decorates a function."""
    return Asset("model", {"key": key, **options})


def destination(*, key: str, from_: str | Asset, **options: Unpack[DestinationOptions]) -> None:
    """Declares a delivery of an asset's published rows."""
    Asset("destination", {"key": key, "from_": from_, **options})


def env(name: str) -> Env:
    """Refers to a variable in the environment or `.env`. Only its name is deployed, so use it for secrets."""
    return Env(name)
