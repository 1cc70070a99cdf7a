"""One attempt at one asset: calling its function and its custom checks."""

import contextlib
import sys
import threading
import time
import traceback
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator, Mapping
from datetime import datetime, timezone
from typing import Any

from . import _dlt, _frames
from ._call import UNFINISHED, Call
from ._channel import Channel
from ._context import CheckContext, Partition, RunContext
from ._modules import Modules
from ._values import READERS, members

THREAD_SECONDS = 1.0


class Attempt:
    def __init__(self, channel: Channel, modules: Modules, options: dict[str, Any], begun: dict[str, Any]) -> None:
        self._channel, self._modules, self._options = channel, modules, options
        self._inputs, self._columns = begun["inputs"], begun["columns"]
        self._calls: list[Call] = []

    def run(self, given: dict[str, Any]) -> None:
        cursor, span = given["cursor"], given["partition"]
        read: Callable[[str], object] = (
            int if cursor and cursor["type"] == "integer" else READERS.get(cursor and cursor["type"], str)
        )
        edges = [datetime.fromtimestamp(span[edge]["second"], timezone.utc) for edge in ("from", "to") if span]
        partition = span and Partition(span["name"], *edges)
        with self._call() as call:
            latest = call.table(given["latest"]) if given["latest"] else None
            ctx, run = RunContext(call, cursor and read(cursor["text"]), latest, partition), self._options["run"]
            _dlt.resume(ctx.cursor_from, self._options)
            self._take(call, _awaited(run if _dlt.is_resource(run) else run(ctx), call.emit))
        call.encoder.finish()

    def _take(self, call: Call, returned: Any) -> None:
        """Emits what the function returned, unless that can hold no new rows."""
        if isinstance(returned, Generator):
            while True:
                try:
                    rows = next(returned)
                except StopIteration as end:
                    return self._take(call, end.value)
                call.emit(rows)
        if returned is None or isinstance(returned, int | float) or returned is call.last_emitted:
            return
        row = None if _frames.is_frame(returned) else members(returned)
        if call.encoder.rows:
            if row is None and not isinstance(returned, str):
                raise TypeError(
                    "it emitted some rows and returned others; pass them all to ctx.emit, or return them all"
                )
        elif row is None or not self._columns or any(name in row for name in self._columns):
            call.emit(returned)
        elif any(isinstance(value, Mapping | list | tuple) for value in row.values()):
            raise TypeError(
                "it emitted nothing, and returned a dict that is no row of its schema; return the rows in a list"
            )

    def check(self, name: str, table: str, length: int) -> dict[str, Any]:
        check = self._options["checks"]["custom"][name]["run"]
        with self._call() as call:
            verdict = _awaited(check(CheckContext(call, call.table(table, length))), print)
        if not isinstance(verdict, Mapping) or verdict.get("result") not in ("pass", "fail"):
            raise TypeError(f'it returned {verdict!r}, not {{"result": "pass"}} or {{"result": "fail"}}')
        return {
            "result": verdict["result"],
            "detail": None if verdict.get("detail") is None else str(verdict["detail"]),
        }

    def check_calls(self) -> None:
        for call in self._calls:
            if call.fault:
                raise call.fault

    @contextlib.contextmanager
    def _call(self) -> Iterator[Call]:
        call, before = Call(self._channel, self._inputs), set(threading.enumerate())
        self._calls.append(call)

        def fail(raised: threading.ExceptHookArgs) -> None:
            call.fault = call.fault or raised.exc_value

        threading.excepthook = fail
        yield call
        call.is_open = False
        deadline = time.monotonic() + THREAD_SECONDS
        while any(map(self._is_at_work, set(threading.enumerate()) - before)):
            if time.monotonic() > deadline:
                raise RuntimeError(f"{UNFINISHED}: a thread that it started was still running; join it first")
            time.sleep(0.01)
        self.check_calls()

    def _is_at_work(self, thread: threading.Thread) -> bool:
        """Packages keep threads of their own, and pools keep idle ones."""
        frame = sys._current_frames().get(thread.ident or 0)
        stack = traceback.walk_stack(frame) if frame else ()
        return (
            isinstance(thread, threading.Timer)
            and not thread.daemon
            or any(self._modules.path_of(own.f_code.co_filename) for own, _ in stack)
        )


def _awaited(returned: Any, emit: Callable[[object], None]) -> Any:
    if not isinstance(returned, Awaitable | AsyncGenerator):
        return returned
    import asyncio

    async def finish() -> Any:
        result = await returned if isinstance(returned, Awaitable) else None
        if isinstance(returned, AsyncGenerator):
            async for rows in returned:
                emit(rows)
        await asyncio.sleep(0)
        own = [task for task in asyncio.all_tasks() if task is not asyncio.current_task()]
        if own and (await asyncio.wait(own, timeout=THREAD_SECONDS))[1]:
            raise RuntimeError(f"{UNFINISHED}: a task that it started was still running; await it first")
        for task in own:
            if not task.cancelled():
                task.result()
        return result

    return asyncio.run(finish())
