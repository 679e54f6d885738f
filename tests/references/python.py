"""docs/reference/python.md, from each public module's `__all__` and the docstrings."""

import ast
import inspect
import textwrap

from fastahe import backends, plugin
from tests.references import source
from tests.references.writing import code, described, one_line, series, table

MODULES = (
    "vfl",
    "vfl.estimators",
    "vfl.nn",
    "fastahe",
    "fastahe.raw_paillier",
    "fastahe.phe",
    "fastahe.fate",
    "fastahe.plugin",
    "fastahe.conformance",
    "vfl_datasets",
)
# Their constructors are internal.
_MADE_BY_THE_LIBRARY = ("Blinding", "PublicKey", "SecretKey")
_WIDTH = 96


def public_names(module):
    return ast.literal_eval(module.members["__all__"].node.value)


def _default(module, node):
    """A constant is shown by its value."""
    if isinstance(node, ast.Name) and (found := source.find(module, node.id)):
        value = found.node.value
        node = value.args[0] if isinstance(value, ast.Call) else value
    return ast.unparse(node).replace("'", '"')


def _parameters(function):
    def spelt(parameter, default=None, stars=""):
        kind = parameter.annotation and f": {ast.unparse(parameter.annotation)}"
        value = default and f" = {_default(function.module, default)}"
        return f"{stars}{parameter.arg}{kind or ''}{value or ''}"

    given = function.node.args
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults
    found = [each for each in map(spelt, given.args, defaults) if each not in ("self", "cls")]
    if given.vararg or given.kwonlyargs:
        found.append(spelt(given.vararg, stars="*") if given.vararg else "*")
    found += map(spelt, given.kwonlyargs, given.kw_defaults)
    return [*found, spelt(given.kwarg, stars="**")] if given.kwarg else found


def _signature(name, function, width=None):
    parameters, returns = _parameters(function), ast.unparse(function.node.returns)
    end = "" if returns == "None" or returns.startswith("'_") else f" -> {returns}"
    line = f"{name}({', '.join(parameters)}){end}"
    if width is None or len(line) <= width:
        return line
    return "\n".join([f"{name}(", *(f"    {each}," for each in parameters), f"){end}"])


def _members(kind):
    """With those that it inherits from classes of ours."""
    found = kind.members
    for base in kind.node.bases:
        if parent := source.find(kind.module, ast.unparse(base)):
            inherited = _members(parent).items()
            found |= {name: each for name, each in inherited if name not in found}
    return found


def _member(owner, name, member):
    node = member.node
    if isinstance(node, ast.FunctionDef):
        decorators = list(map(ast.unparse, node.decorator_list))
        head = name if "property" in decorators else _signature(name, member)
        head = f"`{head}`" + " (abstract)" * ("abstractmethod" in decorators)
    else:
        head = f"`{name} = {_default(member.module, node.value)}`" if node.value else f"`{name}`"
    text = described(member.docstring or member.comment, f"{owner}.{name}")
    return "- " + textwrap.indent(f"{head}: {text}", "  ").lstrip()


def _entry(module, name):
    found = source.find(module, name)
    is_class = isinstance(found.node, ast.ClassDef) and not _is_exception(name)
    members = _members(found) if is_class else {}
    call = found if isinstance(found.node, ast.FunctionDef) else members.get("__init__")
    call = None if name in _MADE_BY_THE_LIBRARY else call
    yield f"### `{module}.{name}`"
    yield call and f"```py\n{_signature(name, call, _WIDTH)}\n```"
    yield described(found.docstring or found.comment, f"{module}.{name}")
    if isinstance(found.node, ast.Module):
        yield f"It has {series(code(public_names(found)), 'and')}."
    # The members of the drop-in's classes are python-paillier's.
    if module != "fastahe.phe":
        arguments = [each.partition(":")[0] for each in _parameters(call)] if call else []
        yield "\n".join(
            _member(name, key, each)
            for key, each in members.items()
            if not key.startswith(("_", "test_")) and key not in arguments
        )


def _is_exception(name):
    return name.endswith(("Error", "Warning"))


def _backend(name):
    kind = plugin.find(name)
    options = [
        each.name + (f"={each.default}" if each.default else "")
        for each in inspect.signature(kind.generate).parameters.values()
        if each.kind is each.KEYWORD_ONLY
    ]
    lacks = [each.value for each in plugin.Capability if not plugin.offers(name, each, {})]
    scheme = one_line(source.module(kind.__module__).docstring.partition("\n\n")[0])
    return f"`{name}`", scheme, ", ".join(code(options)), str(kind.plaintext_bits), ", ".join(lacks)


def page():
    yield "# The Python API"
    yield (
        "Each module below lists its public names in `__all__`. Those names keep working in later "
        "releases, and the [changelog](../../CHANGELOG.md) has the upgrade step of any exception. "
        "Everything else is internal. [Existing code](../existing-code.md) has examples."
    )
    links = [f"[`{name}`](#{name.replace('.', '')})" for name in MODULES]
    yield f"The modules are {series(links, 'and')}. The [backends](#backends) come last."
    for name in MODULES:
        module = source.module(name)
        yield f"## `{name}`"
        yield described(module.docstring, name)
        # Functions first, and errors last.
        for each in sorted(
            public_names(module), key=lambda it: (_is_exception(it), it[0].isupper())
        ):
            yield from _entry(name, each)
    yield "## Backends"
    yield (
        "These are built in, for `generate_keys` and for a job's `backend`. Linear models and "
        "`vfl.nn` need blind opening. Trees and screening need lanes and indexing, and `vfl.nn` "
        "indexing too. `hetero_lr` with row weights needs element-wise products. "
        "[Research](../research.md) compares the schemes, and has the plugins."
    )
    rows = [_backend(name) for name in backends() if not plugin.is_plugin(name)]
    yield table(("Name", "Scheme", "Options", "Most `max_bits`", "It lacks"), rows)
