"""The code that an asset reaches, across the project's modules. When in doubt, a statement is reached."""

import ast
import os
import sys
from collections.abc import Iterable

from ._modules import Modules
from ._statements import Module, Statement, name_of

Reach = frozenset[Statement]


class Code:
    """The modules that were loaded, and all that they can import."""

    def __init__(self, modules: Modules) -> None:
        self._modules = modules
        self.modules: dict[str, Module] = {}
        self._steps: dict[tuple[Statement, frozenset[str]], list[Statement]] = {}
        self._changers: dict[frozenset[str], list[tuple[Reach, Reach | None]]] = {}
        pending = list(modules.loaded)
        while pending:
            if (path := pending.pop()) not in self.modules:
                self.modules[path] = Module(modules, path)
                for statement in self.modules[path].statements:
                    pending += [own for own, _ in self._imported(statement)]

    def files_of(self, name: str, folders: Iterable[str]) -> list[str]:
        """The project's files that an import runs: those of its packages, and then its own."""
        for folder in folders:
            parts = name.split(".") if name else []
            stems = [
                os.path.normpath(os.path.join(folder, *parts[:count])) for count in range(bool(parts), len(parts) + 1)
            ]
            found = [
                [path for path in (f"{stem}/__init__.py", f"{stem}.py") if os.path.isfile(path)][:1] for stem in stems
            ]
            if found[-1]:
                return [os.path.normpath(path) for own in found for path in own]
        return []

    def _imported(self, statement: Statement) -> list[tuple[str, str | None]]:
        """The project's files that a statement imports, each with the name that it takes from there."""
        found: list[tuple[str, str | None]] = []
        for module, level, name in statement.imports:
            folders = (
                [os.path.join(os.path.dirname(statement.module.path), *[".."] * (level - 1))]
                if level
                else self._modules.folders
            )
            inner = self.files_of(f"{module}.{name}".strip("."), folders) if name else []
            paths = inner or self.files_of(module, folders)
            found += [(path, "") for path in paths[:-1]] + [
                (path, None if inner or name == "*" else name) for path in paths[-1:]
            ]
        if any(name_of(node) in ("import_module", "__import__") for node in statement.nodes()):
            found += [(path, None) for path in self._every_file()]
        return found

    def _every_file(self) -> list[str]:
        found = []
        for folder, inner, files in os.walk(self._modules.folders[0] or "."):
            inner[:] = [
                name for name in inner if name.isidentifier() and name != "node_modules" and "pyvenv.cfg" not in files
            ]
            found += [os.path.normpath(os.path.join(folder, name)) for name in files if name.endswith(".py")]
        return found

    def packages(self, statements: Iterable[Statement]) -> set[str]:
        """The modules that these import from outside the project."""
        folders = self._modules.folders
        return {
            module
            for statement in statements
            for module, level, name in statement.imports
            if not level and not self.files_of(module, folders) and not self.files_of(f"{module}.{name}", folders)
        } - {"puppi", "__future__"}

    def _step(self, statement: Statement, left_out: frozenset[str]) -> list[Statement]:
        if (statement, left_out) not in self._steps:
            by_name = statement.module.by_name
            names = statement.uses(left_out) | {"*"}
            is_dynamic = not names.isdisjoint({"globals", "eval", "exec"})
            found = [own for name in (by_name if is_dynamic else names) for own in by_name.get(name, [])]
            for path, name in self._imported(statement):
                module = self.modules[path]
                # A module with assets is taken name by name, so that editing one asset leaves its neighbours current.
                if name is not None and any(own.declares for own in module.statements):
                    found += module.by_name.get(name, []) + module.by_name.get("*", [])
                else:
                    found += [own for own in module.statements if not own.declares or own.binds]
            self._steps[statement, left_out] = found
        return self._steps[statement, left_out]

    def used_by(self, start: Iterable[Statement], left_out: frozenset[str] = frozenset()) -> Reach:
        reached, pending = set[Statement](), list(start)
        while pending:
            if (statement := pending.pop()) not in reached:
                reached.add(statement)
                pending += self._step(statement, left_out)
        return frozenset(reached)

    def reach(self, start: Iterable[Statement], left_out: frozenset[str]) -> Reach:
        """What these use, and the top-level code that may change any of that."""
        if left_out not in self._changers:
            loaded = [own for path in self._modules.loaded for own in self.modules[path].statements if not own.declares]
            self._changers[left_out] = [self._changer(own, left_out) for own in loaded if own.has_effect or own.calls]
        reached, size = self.used_by(start, left_out), 0
        while size < len(reached):
            size = len(reached)
            for used, changed in self._changers[left_out]:
                if changed is None or not reached.isdisjoint(changed):
                    reached |= used
        return reached

    def _changer(self, statement: Statement, left_out: frozenset[str]) -> tuple[Reach, Reach | None]:
        """What it uses, and what of that it may change. None stands for a package, which any asset may use."""
        used = self.used_by([statement], left_out)
        named = [own for own in self._step(statement, left_out) if own.imports and not own.holds_state]
        if statement.has_effect and not isinstance(statement.node, ast.ClassDef) and self.packages(named):
            return used, None
        # `rates.BASE = 2` changes even a constant.
        kinds = (ast.Assign, ast.AnnAssign) if statement.has_effect else ()
        return used, frozenset(own for own in used if own.holds_state or isinstance(own.node, kinds))


def is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names
