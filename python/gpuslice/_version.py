"""The version of a cached task: a digest of the source that it can reach.

It is read from the run's snapshot, not from loaded objects, so it is of the code that will run,
covers lazy imports, and is the same in every process. docs/python.md says what counts.
"""

from __future__ import annotations

import ast
import inspect
import os
from collections.abc import Iterable, Iterator

from ._code import Code
from ._fingerprint import fingerprint
from ._names import SCRIPT, import_portable

_EVERYTHING, _ONLY_EFFECTS = "*", ""
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def _is_task_decorator(node: ast.expr) -> bool:
    node = node.func if isinstance(node, ast.Call) else node
    return isinstance(node, ast.Attribute) and node.attr == "task"


def _is_inert(node: ast.stmt) -> bool:
    """A docstring, or the part of a script that a task never runs."""
    if isinstance(node, ast.If) and not node.orelse:
        return ast.unparse(node.test) in ("__name__ == '__main__'", "'__main__' == __name__")
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _names_in(node: ast.AST) -> Iterator[str]:
    return (each.id for each in ast.walk(node) if isinstance(each, ast.Name))


def _defined_by(node: ast.stmt) -> list[str]:
    """Empty for a statement that may do more than define names."""
    if isinstance(node, _DEFINITIONS):
        return [node.name]
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        return [each.asname or each.name.partition(".")[0] for each in node.names]
    if isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign)):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        parts = [part for target in targets for part in ast.walk(target)]
        if not any(isinstance(part, (ast.Attribute, ast.Subscript)) for part in parts):
            return [name for target in targets for name in _names_in(target)]
    return []


def _statements(source: bytes) -> list[ast.stmt]:
    """The top level, with one name to an import, and without the options of tasks."""
    statements: list[ast.stmt] = []
    for node in ast.parse(source).body:
        if isinstance(node, _DEFINITIONS):
            node.decorator_list = [x for x in node.decorator_list if not _is_task_decorator(x)]
        if isinstance(node, ast.Import):
            statements += (ast.Import([name]) for name in node.names)
        elif isinstance(node, ast.ImportFrom):
            statements += (ast.ImportFrom(node.module, [name], node.level) for name in node.names)
        elif not _is_inert(node):
            statements.append(node)
    return statements


class _Module:
    def __init__(self, source: bytes, package: str) -> None:
        self.package = package
        self.reached: set[int] = set()
        self.wanted: set[str] = set()
        try:
            self.statements = _statements(source)
        except (SyntaxError, ValueError):  # for another Python, or never imported
            self.statements = [ast.Expr(ast.Constant(source))]
        self.defined = [_defined_by(node) for node in self.statements]

    def origin(self, node: ast.ImportFrom) -> str:
        above = self.package.rsplit(".", node.level - 1)[0] if node.level else ""
        return ".".join(filter(None, [above, node.module]))


class _Reach:
    def __init__(self, code: Code) -> None:
        self._code = code
        self.modules: dict[str, _Module | None] = {}
        self._queue: list[tuple[str, str]] = []

    def _find(self, name: str) -> _Module | None:
        if name not in self.modules:
            stem, manifest = name.replace(".", "/"), self._code.manifest
            candidates = [(manifest["script"], "")] if name == SCRIPT else []
            for folder in (each for each in manifest["path"] if not os.path.isabs(each)):
                candidates.append((f"{folder}/{stem}/__init__.py", name))
                candidates.append((f"{folder}/{stem}.py", name.rpartition(".")[0]))
            self.modules[name] = None
            for path, package in candidates:
                if (source := self._code.read(os.path.normpath(path))) is not None:
                    self.modules[name] = _Module(source, package)
                    break
        return self.modules[name]

    def explore(self, module: str, name: str) -> None:
        self._queue.append((module, name))
        while self._queue:
            module, name = self._queue.pop()
            if "." in module:  # importing it runs its package
                self._queue.append((module.rpartition(".")[0], _ONLY_EFFECTS))
            found = self._find(module)
            if found is None or name in found.wanted:
                continue
            found.wanted.add(name)
            for index, defined in enumerate(found.defined):
                if index not in found.reached and (
                    name == _EVERYTHING or name in defined or self._has_effect(found, index)
                ):
                    found.reached.add(index)
                    self._follow(module, found, found.statements[index])

    def _has_effect(self, module: _Module, index: int) -> bool:
        """Whether a statement may change what others do, as a decorator that registers does."""
        if module.defined[index] in ([], [_EVERYTHING]):
            return True
        decorators = getattr(module.statements[index], "decorator_list", [])
        return any(self._is_local(module, name) for x in decorators for name in _names_in(x))

    def _is_local(self, module: _Module, name: str) -> bool:
        for node, defined in zip(module.statements, module.defined):
            if name in defined and isinstance(node, ast.Import):
                return self._find(node.names[0].name) is not None
            if name in defined:
                return not isinstance(node, ast.ImportFrom) or bool(self._find(module.origin(node)))
        return False

    def _follow(self, name: str, module: _Module, statement: ast.stmt) -> None:
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                self._queue.append((name, node.id))
            elif isinstance(node, ast.Import):
                for alias in node.names:
                    parts = alias.name.split(".")
                    self._queue += (
                        (".".join(parts[: i + 1]), _EVERYTHING) for i in range(len(parts))
                    )
            elif isinstance(node, ast.ImportFrom):
                origin = module.origin(node)
                for alias in node.names:
                    self._queue += [(origin, alias.name), (f"{origin}.{alias.name}", _EVERYTHING)]


def version_of(code: Code, address: str, passed: Iterable[str] = ()) -> bytes:
    """Of the task at `address`, and of the classes and functions that are passed to it."""
    addresses = frozenset([address, *passed])
    if addresses not in code.versions:
        reach = _Reach(code)
        for module, _, name in (each.rpartition(":") for each in addresses):
            reach.explore(module, name.partition(".")[0])
        text = {
            key: [ast.dump(each.statements[index]) for index in sorted(each.reached)]
            for key, each in reach.modules.items()
            if each is not None and each.reached
        }
        own = address.rpartition(":")[0]
        if own not in text:  # it is installed, and does not travel
            text[own] = [inspect.getsource(import_portable(own))]
        code.versions[addresses] = fingerprint((text, code.manifest["data"]))
    return code.versions[addresses]
