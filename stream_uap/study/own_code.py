"""A user's modules, as a study's jobs carry them. Workers run this copy, so they need no shared disk, and an edit
during a run cannot end up in a cell that is named after the earlier text."""

import ast
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from stream_uap.core.errors import InputError


class LocalModule(SourceLoader):
    """One module's file and text. A folder without an __init__.py has neither."""

    def __init__(self, spec: ModuleSpec) -> None:
        self.path, self.folders = spec.origin or spec.name, spec.submodule_search_locations
        self.folders = None if self.folders is None else list(self.folders)
        self.text = Path(spec.origin).read_bytes() if spec.origin else b""

    def get_filename(self, name: str | None = None) -> str:
        return self.path

    def get_data(self, path: str) -> bytes:
        return self.text


Code = dict[str, LocalModule]


def code_of(name: str, folders: Sequence[Path]) -> Code:
    """The module of MODULE:NAME and all that it imports, as far as they lie in these folders."""
    importlib.invalidate_caches()
    code: Code = {}
    waiting = [name.partition(":")[0]]
    if waiting == ["__main__"]:
        raise InputError(f"workers cannot import {name}; move it into a .py file beside the recipe")
    while waiting:
        parts, places = waiting.pop().split("."), [str(folder.absolute()) for folder in folders]
        for count in range(1, len(parts) + 1):
            if (module := ".".join(parts[:count])) not in code:
                if not (spec := _local(module, places)):
                    break
                code[module] = LocalModule(spec)
                waiting += _imports(code[module].text, spec.parent or "")
            places = code[module].folders or []
    return code


def _local(module: str, places: list[str]) -> ModuleSpec | None:
    """What is installed comes first, as it does for a module in the current folder of any other command."""
    spec = PathFinder.find_spec(module.rpartition(".")[2], places)
    if not spec or module == "stream_uap" or (spec.origin and not spec.origin.endswith(".py")):
        return None
    if "." not in module and _is_installed(module, places):
        return None
    # A folder's own list would follow sys.path, so it is read now.
    own = ModuleSpec(module, None, origin=spec.origin)
    if spec.submodule_search_locations is not None:
        own.submodule_search_locations = list(spec.submodule_search_locations)
    return own


def _is_installed(module: str, places: list[str]) -> bool:
    elsewhere = [entry for entry in sys.path if str(Path(entry).absolute()) not in places]
    spec = PathFinder.find_spec(module, elsewhere)
    return module in sys.builtin_module_names or bool(spec and spec.origin)


def _imports(text: bytes, package: str) -> Iterator[str]:
    with suppress(SyntaxError, ValueError, ImportError):  # importing it will say what is wrong
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)


class _Finder(MetaPathFinder):
    def __init__(self, code: Code) -> None:
        self._code = code

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not (source := self._code.get(name)):
            return None
        return importlib.util.spec_from_file_location(
            name, source.path, loader=source, submodule_search_locations=source.folders
        )


@contextmanager
def importable(code: Code) -> Iterator[None]:
    """Imports give these modules, also where a notebook has imported an earlier text of them."""
    earlier = {name: sys.modules.pop(name) for name in code if name in sys.modules}
    sys.meta_path.insert(0, finder := _Finder(code))
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        for name in code:
            sys.modules.pop(name, None)
        sys.modules.update(earlier)
