"""A dlt resource as an asset's function. dlt keeps its cursor in a pipeline's state, and here it gets puppi's."""

import sys
from datetime import date, datetime
from typing import Any


def is_resource(run: object) -> bool:
    return any(kind.__name__ in ("DltResource", "DltSource") for kind in type(run).__mro__)


def resume(cursor: Any, options: dict[str, Any]) -> None:
    """Makes each of dlt's cursors on the asset's cursor column start from the published value."""
    if "dlt" not in sys.modules:
        return
    from dlt.extract.incremental import Incremental

    own: Any = Incremental
    get_state, keep_new = own.get_state, own.__call__
    has_key = bool(options.get("primary_key"))

    def resumed_state(incremental: Any) -> Any:
        state = get_state(incremental)
        if incremental.get_cursor_column_name() == options.get("cursor") and not hasattr(incremental, "_resumed"):
            incremental._resumed = True
            # Rows at the cursor come again, which only a key makes harmless.
            incremental.range_start = incremental.range_start if has_key else "open"
            state["last_value"] = state["start_value"] = _like(incremental.initial_value, cursor)
        return state

    def new_rows(incremental: Any, rows: Any, meta: Any = None) -> Any:
        if not (
            hasattr(incremental, "_resumed")
            and isinstance(cursor, datetime)
            and isinstance(incremental.start_value, str)
        ):
            return keep_new(incremental, rows, meta)
        # dlt would compare moments as text, and so drop a later one that has a fraction or another offset.
        kept = [row for row in (rows if isinstance(rows, list) else [rows]) if is_new(row)]
        return kept or None

    def is_new(row: Any) -> bool:
        from dlt.common.pendulum import pendulum

        try:
            moment = pendulum.parse(row[options["cursor"]], tz="UTC")
            return bool(moment >= cursor if has_key else moment > cursor)
        except (TypeError, ValueError, KeyError):
            return True

    if cursor is not None:
        own.get_state, own.__call__ = resumed_state, new_rows


def _like(initial: object, cursor: Any) -> Any:
    """An API's moments are text to dlt, whatever the schema makes of them."""
    if isinstance(initial, str) and isinstance(cursor, date):
        return cursor.isoformat().replace("+00:00", "Z")
    return cursor
