"""The process that imports packages once, and forks a worker for each attempt. It runs none of the project's code."""

import contextlib
import gc
import importlib
import json
import os
import select
import signal
import socket
import struct
import sys
from typing import Any

from . import _reads, _worker
from ._modules import Modules
from ._values import limits

REQUEST_BYTES = 256


def main() -> None:
    settings = json.loads(sys.argv[2])
    sys.argv[:] = [settings["entry"]]
    limits.update(settings["limits"])
    requests, modules = socket.socket(fileno=settings["socket"]), Modules(settings["code"], settings["entry"])
    requests.set_inheritable(False)
    requests.sendall(b"!")
    os.dup2(1, 2)
    imports = _imports(modules)
    workers: dict[int, int] = {}
    woken, wake = socket.socketpair()
    wake.setblocking(False)

    def end(*_: object) -> None:
        for worker in workers:
            with contextlib.suppress(OSError):
                os.killpg(worker, signal.SIGKILL)
        os._exit(0)

    signal.signal(signal.SIGTERM, end)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake.fileno())
    failed: set[str] = set()
    while True:
        ready, _, _ = select.select([requests, woken], [], [])
        if woken in ready:
            woken.recv(4096)
            _report_endings(workers)
        if requests not in ready:
            continue
        key, files, _, _ = socket.recv_fds(requests, REQUEST_BYTES, 4)
        if not key:
            end()
        own = imports["assets"].get(key.decode().strip(), {})
        for name in [*imports["at_load"], *own.get("later", [])]:
            if name not in sys.modules and name not in failed:
                try:
                    importlib.import_module(name)
                except BaseException:
                    # The worker will fail in the same way, at the user's line.
                    failed.add(name)
        _reads.note_modules(modules)
        # The packages' files are read here once, for every worker.
        _reads.reads_unseen(own.get("packages", []))
        gc.freeze()
        if (worker := os.fork()) == 0:
            os.setpgid(0, 0)
            signal.set_wakeup_fd(-1)
            for kind in (signal.SIGTERM, signal.SIGCHLD):
                signal.signal(kind, signal.SIG_DFL)
            for inherited in (requests, woken, wake):
                inherited.close()
            for file in [files[3], *workers.values()]:
                os.close(file)
            _worker.work(modules, files[:3], own.get("packages", []))
        with contextlib.suppress(OSError):
            os.setpgid(worker, worker)
        workers[worker] = files.pop()
        _tell(workers[worker], worker)
        for file in files:
            os.close(file)


def _imports(modules: Modules) -> Any:
    """What the deploy found that the code imports. A deploy itself has no such record."""
    if modules.code == modules.root:
        return {"at_load": [], "assets": {}}
    with open(os.path.join(modules.code, "puppi-imports.json"), encoding="utf-8") as file:
        imports = json.load(file)
    for path in imports["modules"]:
        with contextlib.suppress(Exception):
            modules.compile(path)
    return imports


def _tell(news: int, number: int) -> None:
    with contextlib.suppress(OSError):
        os.write(news, struct.pack("<i", number))


def _report_endings(workers: dict[int, int]) -> None:
    for worker in list(workers):
        ended, status = os.waitpid(worker, os.WNOHANG)
        if ended:
            _tell(workers[worker], status)
            os.close(workers.pop(worker))
