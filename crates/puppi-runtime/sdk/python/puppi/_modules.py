"""Importing the project's own modules, from the working tree or from a deployment's copy of them."""

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType


class Modules:
    def __init__(self, code: str, entry: str) -> None:
        self.root, self.code, self.entry = os.getcwd(), code, entry
        self.folders = list(dict.fromkeys([os.path.dirname(entry), ""]))
        """Those that imports start from, by their paths from the project's folder."""
        self.loaded: dict[str, ModuleType] = {}
        self._compiled: dict[str, CodeType] = {}
        self._files: dict[str, str] = {}
        sys.path[:0] = [os.path.join(code, folder).rstrip("/") for folder in self.folders]
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def path_of(self, file: str) -> str | None:
        """From the project's folder, if the file is one of its modules."""
        return self._files.get(file)

    def compile(self, path: str) -> CodeType:
        file = os.path.join(self.code, path)
        if path not in self._compiled:
            with open(file, "rb") as source:
                self._compiled[path] = compile(source.read(), file, "exec", dont_inherit=True)
        return self._compiled[path]

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        stems = [os.path.join(folder, *name.split(".")) for folder in self.folders]
        own = {os.path.join(self.code, stem + end): stem + end for stem in stems for end in (".py", "/__init__.py")}
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin in own:
            self._files[spec.origin] = own[spec.origin]
            spec.loader = _Loader(self, name, own[spec.origin])
        return spec

    def load(self) -> None:
        stem = self.entry.removesuffix(".py")
        # Under its full name the entry can have relative imports.
        importlib.import_module(
            stem.replace("/", ".") if stem.replace("/", "_").isidentifier() else os.path.basename(stem)
        )


class _Loader(SourceFileLoader):
    def __init__(self, modules: Modules, name: str, path: str) -> None:
        super().__init__(name, os.path.join(modules.code, path))
        self._modules, self._own = modules, path

    def exec_module(self, module: ModuleType) -> None:
        # `src.rates` and `rates` are one module, whose assets are declared once.
        first = self._modules.loaded.setdefault(self._own, module)
        if first is not module:
            sys.modules[module.__name__] = first
            return
        # Files that the code opens beside itself are those of the working tree.
        module.__file__ = os.path.join(self._modules.root, self._own)
        try:
            exec(self._modules.compile(self._own), vars(module))
        except BaseException:
            del self._modules.loaded[self._own]
            raise
