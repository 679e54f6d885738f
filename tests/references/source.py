"""Reads declarations from the source. That needs no PyTorch, and is alike on every Python."""

import ast
import inspect
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from tests.running import ROOT

_FOLDERS = {"vfl": ROOT, "fastahe": ROOT / "crypto", "vfl_datasets": ROOT / "datasets"}


class Declaration(NamedTuple):
    module: str
    node: ast.AST
    # The statement after it, which may be an attribute's docstring.
    after: ast.AST | None = None

    @property
    def docstring(self):
        if hasattr(self.node, "body"):
            return ast.get_docstring(self.node) or ""
        match self.after:
            case ast.Expr(ast.Constant(str(text))):
                return inspect.cleandoc(text)
        return ""

    @property
    def comment(self):
        """The one right above it."""
        above = (line.strip() for line in _text(self.module).splitlines()[: self.node.lineno - 1])
        lines = list(takewhile(lambda line: line.startswith("# "), reversed(list(above))))
        return " ".join(line[2:] for line in reversed(lines))

    @property
    def members(self):
        body = self.node.body
        return {
            name: Declaration(self.module, node, after)
            for node, after in zip(body, [*body[1:], None], strict=True)
            if (name := _name_of(node))
        }


def _name_of(node):
    match node:
        case ast.AnnAssign(ast.Name(name)) | ast.Assign([ast.Name(name)]):
            return name
    return getattr(node, "name", None)


@cache
def _text(name):
    """None unless it names a module of ours."""
    parts = name.split(".")
    if parts[0] not in _FOLDERS:
        return None
    path = _FOLDERS[parts[0]].joinpath(*parts)
    files = [each for each in (path / "__init__.py", path.with_suffix(".py")) if each.is_file()]
    return files[0].read_text(encoding="utf-8") if files else None


@cache
def module(name):
    return _text(name) and Declaration(name, ast.parse(_text(name)))


def find(module_name, name):
    """What the name means in that module, after any imports. None if it is not ours."""
    if not (within := module(module_name)):
        return None
    if name in within.members:
        return within.members[name]
    for node in ast.walk(within.node):
        if isinstance(node, ast.ImportFrom) and node.module != module_name:
            for alias in node.names:
                if name == (alias.asname or alias.name):
                    return find(node.module, alias.name)
    return module(f"{module_name}.{name}")
