"""What the code reads besides its inputs, as it runs. `_analysis` finds in its text what cannot be seen here."""

import functools
import itertools
import os
import pickle
import re
import sys
from collections.abc import Iterator
from typing import Any

from ._modules import Modules

OUTSIDE = frozenset(
    [
        "socket.connect",
        "socket.getaddrinfo",
        "socket.sendto",
        "subprocess.Popen",
        "os.system",
        "os.exec",
        "os.posix_spawn",
        "os.fork",
        "sqlite3.connect",
    ]
)
# Native code can read anything unseen. These packages do so only in functions that `_analysis` knows by name.
COMPUTING = frozenset(
    ["numpy", "pandas", "polars", "pyarrow", "scipy", "sklearn", "statsmodels", "yaml", "orjson", "regex"]
)
MOST_FILES_OF_A_PACKAGE = 30
# The clock and chance cannot be seen as the code runs, only in its text.
VOLATILE_CALLS = re.compile(
    r"(utc)?now|today|time(_ns)?|(local|gm)time|monotonic|perf_counter|uuid[1467]|urandom|Faker"
)
# Other modules have these names too. Those of `time` read the clock when they are given no time.
CLOCK_CALLS = re.compile(r"strftime|(c|asc)time|clock_gettime(_ns)?")

variables: set[str] = set()
_files: set[str] = set()
_file_times: set[str] = set()
_state: dict[str, Any] = {"watching": False, "volatile": False, "chance": {}, "last_module": None}
# By package, and under None those that are neither installed nor the project's.
_module_files: dict[str | None, set[str]] = {}


def watch(modules: Modules) -> None:
    _state["watching"], _state["chance"] = True, _chance()
    # Python's own files and those of packages are told apart in `report`.
    unwatched = tuple(folder + "/" for folder in [modules.code, os.path.dirname(os.__file__), "/proc", "/sys", "/dev"])

    def note(path: object, among: set[str]) -> None:
        if isinstance(path, str | bytes | os.PathLike) and not _is_importing():
            whole = os.path.abspath(os.fsdecode(path))
            if not (whole + "/").startswith(unwatched) and not _site_of(whole + "/"):
                among.add(whole)

    def audit(event: str, arguments: Any) -> None:
        if event == "open":
            if arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL) == 0:
                note(arguments[0], _files)
        elif event in ("os.listdir", "os.scandir"):
            note(arguments[0] or ".", _files)
        elif event in OUTSIDE and not _is_importing():
            _state["volatile"] = True

    def stat(path: Any, *arguments: Any, **options: Any) -> os.stat_result:
        is_folder = False
        try:
            found = plain_stat(path, *arguments, **options)
            is_folder = found.st_mode & 0o170000 == 0o040000
            return found
        finally:
            if not is_folder:
                note(path, _file_times)

    class Watched(type(os.environ)):  # type: ignore[misc]
        def __getitem__(self, name: str) -> Any:
            variables.add(name)
            return super().__getitem__(name)

        def __iter__(self) -> Iterator[str]:
            variables.add("*")
            return super().__iter__()  # type: ignore[no-any-return]

    plain_stat, os.stat, os.environ.__class__ = os.stat, stat, Watched
    sys.addaudithook(audit)


def _chance() -> dict[str, bytes]:
    """The states of the generators that packages draw from when they are given no seed."""
    getters = {"random": "getstate", "numpy.random": "get_state"}
    return {
        name: pickle.dumps(getattr(sys.modules[name], get)()) for name, get in getters.items() if name in sys.modules
    }


def _is_importing() -> bool:
    """Whether a package is being imported, and reads for itself."""
    frame: Any = sys._getframe()
    while frame and not frame.f_code.co_filename.endswith("/puppi/_modules.py"):
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return True
        frame = frame.f_back
    return bool(frame and frame.f_code.co_name == "find_spec")


def _site_of(file: str) -> str | None:
    """The folder of installed packages that a file is in."""
    return next(
        (file[: file.index(name) + len(name) - 1] for name in ("/site-packages/", "/dist-packages/") if name in file),
        None,
    )


def _from_root(paths: set[str], modules: Modules) -> list[str]:
    return sorted(path.removeprefix(modules.root + "/") for path in paths)


def note_modules(modules: Modules) -> None:
    """Sorts the modules that were imported since the last call. What the parent has sorted, no worker has to touch."""
    known = (modules.code + "/", os.path.dirname(os.__file__) + "/", os.path.dirname(__file__) + "/")
    for name in list(itertools.takewhile(lambda own: own != _state["last_module"], reversed(sys.modules))):
        module = sys.modules.get(name)
        file = getattr(vars(module).get("__spec__"), "origin", None) if type(module) is type(sys) else None
        if file and file.startswith("/"):
            is_loose = "-packages/" not in file and not file.startswith(known)
            _module_files.setdefault(None if is_loose else name.partition(".")[0], set()).add(file)
    _state["last_module"] = next(reversed(sys.modules))


@functools.cache
def _imports_of(file: str) -> list[str] | None:
    """The packages that a module imports, or None if it is native code or asks for the time."""
    if not file.endswith(".py") or not os.access(file, os.R_OK):
        return None
    with open(file, encoding="latin-1") as opened:
        text = opened.read()
    clock = rf"(\b_?time\.|from time import .*)({CLOCK_CALLS.pattern})"
    if re.search(rf"\b({VOLATILE_CALLS.pattern})\(\)|{clock}|\.(now|urandom)\b|import secrets|from secrets", text):
        return None
    return re.findall(r"(?m)^\s*(?:import|from) (\w+)", text)


def reads_unseen(packages: list[str]) -> bool:
    """Whether these, or the packages that they import, have native code or ask for the time."""
    seen, pending = set(COMPUTING) | sys.stdlib_module_names | {"puppi"}, list(packages)
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        for file in _module_files.get(name) or (own for own in _module_files.get(None, ()) if f"/{name}" in own):
            if (imports := _imports_of(file)) is None:
                return True
            pending += imports
    return False


def report(modules: Modules, packages: list[str]) -> dict[str, Any]:
    files, is_unseen = set(_files), False
    by_package: dict[str, set[str]] = {}
    if _state["watching"]:
        note_modules(modules)
        files.update(_module_files.get(None, ()))
        by_package = {name: _module_files[name] for name in packages if name in _module_files}
        is_unseen = reads_unseen(packages)
    for own in by_package.values():
        # The names in a folder of packages have all their versions.
        files.update(filter(None, [_site_of(min(own))]), own if len(own) <= MOST_FILES_OF_A_PACKAGE else ())
    volatile = _state["volatile"] or is_unseen or not _state["chance"].items() <= _chance().items()
    return {
        "variables": sorted(variables),
        "files": _from_root(files, modules),
        "fileTimes": _from_root(_file_times, modules),
        "volatile": volatile,
        "volatileAtLoad": False,
    }
