"""A deploy's look at the code: each asset's declaration, its inputs, its packages and the digests of what it reaches."""

import ast
import builtins
import contextlib
import inspect
import os
import re
import sys
import threading
from collections.abc import Iterable
from functools import partial, reduce
from typing import Any

from ._asset import Asset, declared
from ._describe import describe
from ._modules import Modules
from ._reach import Code, is_standard
from ._reads import CLOCK_CALLS, COMPUTING, VOLATILE_CALLS
from ._statements import FUNCTIONS, Statement, digest, first_line, name_of

# The files and servers that native code reads cannot be seen as the code runs.
NATIVE_READS = re.compile(
    r"sample|shuffle|dataset|memory_map|Parquet(File|Dataset)|open_(csv|file|stream|json)|(read|scan)_(?!text|bytes|all|next)\w+"
)
VOLATILE_MODULES = frozenset(["random", "secrets", "duckdb", "ctypes"])
IMPLIED = {"to_polars": ["polars"], "to_pandas": ["pandas", "pyarrow"], "to_arrow": ["pyarrow"]}


def load_and_analyse(modules: Modules, left_out: list[list[str]]) -> dict[str, Any]:
    at_load, is_safe_later = _load(modules)
    code = Code(modules)
    starts = [_declaring(asset, modules, code) for asset in declared]
    assets, imports = [], {}
    for asset, start in zip(declared, starts, strict=True):
        options = asset._options
        rows, checked = (frozenset(own) | {"deps"} for own in left_out)
        of_rows, reached = code.reach(start, rows), code.reach(start, checked)
        checks = options.get("checks")
        custom = checks.get("custom") if isinstance(checks, dict) else None
        functions = (
            {name: own.get("run") for name, own in custom.items() if isinstance(own, dict)}
            if isinstance(custom, dict)
            else {}
        )
        by_run = _inputs(options.get("run"), modules, code)
        named = by_run.union(*(_inputs(own, modules, code) for own in functions.values()))
        site = next((own for own in asset._sites[0] if modules.path_of(own.file)), None)
        nodes = [node for own in reached for node in own.nodes(checked)]
        packages = code.packages(reached) | {name for node in nodes for name in IMPLIED.get(name_of(node), [])}
        assets.append(
            {
                "declaration": describe(asset),
                "file": modules.path_of(site.file) if site else modules.entry,
                "line": site.line if site else 1,
                "named": sorted(named),
                "named_by_run": sorted(by_run),
                "rows": _digest(of_rows, rows),
                "checked": _digest(reached, checked),
                "checks": {
                    name: _digest(code.reach(_alone(own, modules, code), rows) | _closed_over(own, start), checked)
                    for name, own in functions.items()
                },
                "volatile": _is_volatile(nodes, packages),
            }
        )
        foreign = sorted(name for name in packages if not is_standard(name))
        is_safe = is_safe_later and not any(name_of(node) in ("environ", "putenv") for node in nodes)
        imports[str(asset.key)] = {
            "packages": sorted({name.partition(".")[0] for name in foreign}),
            "later": foreign if is_safe else [],
        }
    calls = [node for module in code.modules.values() for own in module.statements for node in own.nodes()]
    return {
        "assets": assets,
        "modules": {path: module.text for path, module in code.modules.items()},
        "variables": sorted({name for node in calls if isinstance(name := _literal(_argument(node, "env")), str)}),
        "imports": {"at_load": at_load, "assets": imports, "modules": sorted(modules.loaded)},
    }


def _load(modules: Modules) -> tuple[list[str], bool]:
    """Loads the code, and gives the packages that a parent can import for it, and whether it can import more.

    It cannot once the code has changed what a package would find as it loads, or a package has started a thread.
    """
    plain, names, threads = builtins.__import__, list[str](), threading.active_count()
    expected: Any = _surroundings()

    def watched(name: str, scope: Any = None, inner: Any = None, wanted: Any = (), level: int = 0) -> Any:
        nonlocal expected
        is_own = (
            not level and modules.path_of(sys._getframe(1).f_code.co_filename) and name.partition(".")[0] != "puppi"
        )
        expected = expected if not is_own or expected == _surroundings() else None
        module = plain(name, scope, inner, wanted, level)
        if is_own and expected and getattr(module, "__file__", None) and module not in modules.loaded.values():
            expected = _surroundings() if threading.active_count() == threads else None
            names.extend(
                own for own in [name, *(f"{name}.{own}" for own in wanted or ())] if expected and own in sys.modules
            )
        return module

    builtins.__import__ = watched  # type: ignore[assignment]
    try:
        modules.load()
    finally:
        builtins.__import__ = plain
    return list(dict.fromkeys(names)), expected == _surroundings()


def _surroundings() -> object:
    return dict(os.environ), list(sys.path), os.getcwd()


def _declaring(asset: Asset, modules: Modules, code: Code) -> list[Statement]:
    found = []
    for sites in asset._sites:
        places = [(path, own.line) for own in sites if own.is_top_level and (path := modules.path_of(own.file))]
        found += [own for path, line in places[:1] for own in code.modules[path].by_line.get(line, [])]
    for statement in found:
        statement.declares = True
    return found


def _digest(statements: Iterable[Statement], left_out: frozenset[str]) -> str:
    return digest([own.digest(left_out) for own in sorted(statements, key=lambda own: own.order)])


def _function(given: Any) -> Any:
    return inspect.unwrap(given.func if isinstance(given, partial) else getattr(given, "__func__", given))


def _alone(given: Any, modules: Modules, code: Code) -> list[Statement]:
    """A function's own text, apart from the statement that it is in."""
    compiled = getattr(_function(given), "__code__", None)
    if not compiled or not (path := modules.path_of(compiled.co_filename)):
        return []
    module, line = code.modules[path], compiled.co_firstlineno
    nodes = [node for own in module.by_line.get(line, []) for node in own.nodes()]
    own = [node for node in nodes if isinstance(node, FUNCTIONS) and first_line(node) == line]
    bodies = [ast.Module(node.body if isinstance(node.body, list) else [ast.Expr(node.body)], []) for node in own]
    return [Statement(module, body, -1 - place) for place, body in enumerate(bodies)]


def _closed_over(given: Any, start: list[Statement]) -> set[Statement]:
    """A function that was made by other code has values from there."""
    is_plain = inspect.isfunction(given) and not given.__closure__ and not given.__defaults__
    return set() if is_plain else set(start)


def _argument(node: ast.AST, function: str) -> ast.expr | None:
    if isinstance(node, ast.Call) and name_of(node.func) == function:
        return next(iter([*node.args, *(own.value for own in node.keywords)]), None)
    return None


def _literal(node: ast.AST | None) -> object:
    return node.value if isinstance(node, ast.Constant) else None


def _inputs(given: Any, modules: Modules, code: Code) -> set[str]:
    """The keys that a function and its helpers give to `ctx.input` as a literal, a constant or an asset."""
    start, function, keys = _alone(given, modules, code), _function(given), set()
    near: dict[str, Any] = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True) if start else ():
        with contextlib.suppress(ValueError):
            near[name] = cell.cell_contents
    for name, parameter in inspect.signature(function).parameters.items() if start else ():
        near[name] = parameter.default
    for statement in code.used_by(start):
        # A loop that declares is reached by its variable, and its other functions are not this one's helpers.
        nodes = [] if statement.declares else statement.nodes()
        local = {node.arg for node in nodes if isinstance(node, ast.arg)}
        local |= {node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)}
        known = {**statement.module.values, **near} if statement in start else statement.module.values
        for node in nodes:
            receiver = getattr(getattr(node, "func", None), "value", None)
            # Modules have such a function too, as `fileinput` does.
            if (
                (argument := _argument(node, "input"))
                and receiver
                and not inspect.ismodule(known.get(name_of(receiver)))
            ):
                first, *rest = ast.unparse(argument).split(".")
                value = None if first in local else known.get(first)
                value = _literal(argument) or reduce(lambda own, name: getattr(own, name, None), rest, value)
                keys |= {value.key} if isinstance(value, Asset) else {value} if isinstance(value, str) else set()
    return keys


def _is_volatile(nodes: list[ast.AST], packages: set[str]) -> bool:
    parts = {part for name in packages for part in name.split(".")}
    called = [node.func for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)]
    named = {own.attr for own in called if (name_of(own.value), own.attr) != ("datetime", "time")}
    taken = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module in packages - {"datetime"}]
    named |= {alias.name for node in taken for alias in node.names}
    # These are often passed on, as in `default_factory=datetime.now`.
    named |= {
        node.attr for node in nodes if isinstance(node, ast.Attribute) and node.attr in ("now", "utcnow", "uuid4")
    }
    if not VOLATILE_MODULES.isdisjoint(parts) or any(map(VOLATILE_CALLS.fullmatch, named)):
        return True
    if "time" in packages and any(map(CLOCK_CALLS.fullmatch, named)):
        return True
    is_chance = lambda node: name_of(node) == "random" or _literal(node) in ("now", "today")
    return not COMPUTING.isdisjoint(parts) and (any(map(NATIVE_READS.fullmatch, named)) or any(map(is_chance, nodes)))
