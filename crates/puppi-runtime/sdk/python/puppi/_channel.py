"""The two sockets to the engine. A frame is the lengths of its header and body, the header as JSON, and the body.

All that the worker says goes on one socket, so that it arrives in order and a full buffer holds the producer back. The other
carries the engine's commands, and the pages of tables.
"""

import itertools
import json
import os
import queue
import signal
import socket
import struct
import threading
from collections.abc import Iterator, Sequence
from typing import IO, Any, NoReturn

from ._table import Page, PuppiError

Frame = tuple[dict[str, Any], bytes]


def read_frame(stream: IO[bytes]) -> Frame | None:
    lengths = stream.read(8)
    if len(lengths) < 8:
        return None
    wanted = struct.unpack("<II", lengths)
    header, body = stream.read(wanted[0]), stream.read(wanted[1])
    return (json.loads(header), body) if (len(header), len(body)) == wanted else None


def _leave() -> NoReturn:
    """With the engine gone there is nobody to work for, and nobody to tell."""
    os.killpg(0, signal.SIGKILL)
    raise SystemExit


class Channel:
    def __init__(self, blocking: int, commands: int) -> None:
        self.aborted = threading.Event()
        self.commands: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._socket, self._lock, self._process = socket.socket(fileno=blocking), threading.RLock(), os.getpid()
        self._socket.setblocking(True)
        self._answers = self._socket.makefile("rb")
        self._streams: dict[int, queue.SimpleQueue[Frame]] = {}
        self._numbers = itertools.count(1)
        self.listener = threading.Thread(target=self._listen, args=[os.fdopen(commands, "rb")], daemon=True)
        self.listener.start()

    def _listen(self, stream: IO[bytes]) -> None:
        while frame := read_frame(stream):
            if frame[0]["type"] == "abort":
                self.aborted.set()
            elif frame[0]["type"] != "answer":
                self.commands.put(frame[0])
            elif waiting := self._streams.get(frame[0]["id"]):
                waiting.put(frame)
        _leave()

    def is_in_worker(self) -> bool:
        return os.getpid() == self._process

    def send(self, header: dict[str, Any], body: Sequence[Any] = ()) -> None:
        if not self.is_in_worker():
            raise RuntimeError("ctx cannot be used in another process; return the rows to the asset's function")
        text = json.dumps(header, ensure_ascii=False).encode(errors="replace")
        with self._lock:
            try:
                for part in filter(len, [struct.pack("<II", len(text), sum(map(len, body))) + text, *body]):
                    self._socket.sendall(part)
            except OSError:
                _leave()

    def ask(self, header: dict[str, Any]) -> dict[str, Any]:
        with self._lock:
            self.send(header)
            answer, _ = read_frame(self._answers) or _leave()
        if "error" in answer:
            raise PuppiError(answer["error"])
        return answer

    def pages(self, opening: dict[str, Any], body: Sequence[Any] = ()) -> Iterator[Page]:
        number = next(self._numbers)
        answers = self._streams[number] = queue.SimpleQueue()
        request = {"type": "next", "stream": number, "id": number}
        try:
            self.send({**opening, "type": "open", "stream": number}, body)
            self.send(request)
            while "cells" in (frame := answers.get())[0]:
                # The next page is on its way while this one is being used.
                self.send(request)
                yield Page(frame[0]["cells"], frame[1])
            if "error" in frame[0]:
                raise PuppiError(frame[0]["error"])
        finally:
            del self._streams[number]
            if self.is_in_worker():
                self.send({"type": "close", "stream": number})
