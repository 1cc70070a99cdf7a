"""The project's modules as top-level statements: what each defines, uses and imports."""

import ast
import hashlib
import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from ._asset import Asset
from ._modules import Modules

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
DECLARERS = ("source", "model", "destination")


def name_of(node: ast.AST) -> str:
    """The last name of `a` or of `a.b.c`."""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def walk(node: ast.AST, left_out: frozenset[str] = frozenset(), at_load: bool = False) -> Iterator[ast.AST]:
    """Every node below, less these options of a declaration and, with `at_load`, the bodies of functions."""
    yield node
    for _, value in _fields(node, left_out, at_load):
        for inner in value if isinstance(value, list) else [value]:
            if isinstance(inner, ast.AST):
                yield from walk(inner, left_out, at_load)


def _fields(node: ast.AST, left_out: frozenset[str], at_load: bool = False) -> Iterator[tuple[str, Any]]:
    for field, value in ast.iter_fields(node):
        if field == "keywords" and isinstance(node, ast.Call) and name_of(node.func) in DECLARERS:
            is_declaration = any(own.arg == "key" for own in value)
            value = [own for own in value if not (is_declaration and own.arg in left_out)]
        elif field == "body" and isinstance(node, FUNCTIONS) and at_load:
            continue
        elif field == "body" and isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and ast.get_docstring(node):
            is_asset = any(isinstance(own, ast.Call) and name_of(own.func) in DECLARERS for own in node.decorator_list)
            value = value[is_asset:]
        # Each release of Python adds fields, which are empty in older code.
        if field != "kind" and (isinstance(node, ast.Constant) or value not in (None, [])):
            yield field, value


def _text(value: Any, left_out: frozenset[str]) -> Any:
    """With no comment, layout or position."""
    if isinstance(value, ast.AST):
        return [type(value).__name__, *((field, _text(inner, left_out)) for field, inner in _fields(value, left_out))]
    return [_text(item, left_out) for item in value] if isinstance(value, list) else value


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


class Statement:
    """A top-level statement, or a function that is looked at alone."""

    def __init__(self, module: "Module", node: ast.AST, place: int) -> None:
        self.module, self.node, self.order = module, node, (module.path, place)
        self.declares = False
        self._views: dict[frozenset[str], tuple[list[ast.AST], str]] = {}

    def _view(self, left_out: frozenset[str]) -> tuple[list[ast.AST], str]:
        if left_out not in self._views:
            self._views[left_out] = list(walk(self.node, left_out)), digest(_text(self.node, left_out))
        return self._views[left_out]

    def nodes(self, left_out: frozenset[str] = frozenset()) -> list[ast.AST]:
        return self._view(left_out)[0]

    def digest(self, left_out: frozenset[str]) -> str:
        return self._view(left_out)[1]

    def uses(self, left_out: frozenset[str]) -> set[str]:
        return {node.id for node in self.nodes(left_out) if isinstance(node, ast.Name)}

    @cached_property
    def at_load(self) -> list[ast.AST]:
        return list(walk(self.node, at_load=True))

    @cached_property
    def binds(self) -> set[str]:
        names = {name for node in self.nodes() if isinstance(node, ast.Global) for name in node.names}
        for node in [self.node] if isinstance(self.node, (*FUNCTIONS, ast.ClassDef)) else self.at_load:
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                names.add(node.id)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                names.add(node.name)
            elif isinstance(node, ast.alias):
                names.add(node.asname or node.name.partition(".")[0])
        # Code can do nothing with an asset but name it.
        return {name for name in names if not (self.declares and isinstance(self.module.values.get(name), Asset))}

    @cached_property
    def has_effect(self) -> bool:
        """Whether it does more, as the module loads, than give values to names."""
        return any(
            (isinstance(node, ast.Expr) and not isinstance(node.value, ast.Constant))
            or isinstance(node, ast.AugAssign)
            or (isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load))
            for node in self.at_load
        )

    @cached_property
    def calls(self) -> bool:
        return any(isinstance(node, ast.Call) or getattr(node, "decorator_list", None) for node in self.at_load)

    @cached_property
    def holds_state(self) -> bool:
        """Whether other code could change what it defines."""
        if isinstance(self.node, FUNCTIONS):
            return any(isinstance(node, ast.Global) for node in self.nodes())
        is_constant = isinstance(getattr(self.node, "value", None), ast.Constant)
        return not is_constant and not isinstance(self.node, ast.Import | ast.ImportFrom)

    @cached_property
    def imports(self) -> list[tuple[str, int, str | None]]:
        """Each module, how many dots come before it, and the name that is taken from it."""
        found: list[tuple[str, int, str | None]] = []
        for node in self.nodes():
            if isinstance(node, ast.Import):
                found += [(alias.name, 0, None) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                found += [(node.module or "", node.level, alias.name) for alias in node.names]
        return found


class Module:
    def __init__(self, modules: Modules, path: str) -> None:
        self.path = path
        self.values: dict[str, Any] = vars(modules.loaded[path]) if path in modules.loaded else {}
        with open(os.path.join(modules.root, path), "rb") as file:
            try:
                self.text = file.read().decode("utf-8-sig")
            except UnicodeDecodeError:
                raise ValueError(f"{path} is not UTF-8; save it as UTF-8") from None
        self.statements: list[Statement] = []
        for node in ast.parse(self.text, os.path.join(modules.code, path)).body:
            for part in _parts(node):
                self.statements.append(Statement(self, part, len(self.statements)))

    @cached_property
    def by_name(self) -> dict[str, list[Statement]]:
        found: dict[str, list[Statement]] = {}
        for statement in self.statements:
            for name in statement.binds:
                found.setdefault(name, []).append(statement)
        return found

    @cached_property
    def by_line(self) -> dict[int, list[Statement]]:
        found: dict[int, list[Statement]] = {}
        for statement in self.statements:
            node: Any = statement.node
            for line in range(first_line(node), node.end_lineno + 1):
                found.setdefault(line, []).append(statement)
        return found


def first_line(node: Any) -> int:
    return int(min(own.lineno for own in [node, *getattr(node, "decorator_list", [])]))


def _parts(node: ast.stmt) -> list[ast.stmt]:
    """Each name of an import stands alone, so that a new one changes no code that does not use it."""
    if isinstance(node, ast.Import):
        return [ast.copy_location(ast.Import([alias]), node) for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        return [ast.copy_location(ast.ImportFrom(node.module, [alias], node.level), node) for alias in node.names]
    is_script = isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) == "__name__ == '__main__'"
    is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return [] if is_script or is_text else [node]
