"""python -m fastahe run: runs a script with fastahe in the place of phe, and of FATE's cipher."""

import argparse
import os
import sys
import types
from pathlib import Path

import fastahe
from fastahe._core.registry import find
from fastahe.fate import _install_on_import


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m fastahe")
    run = parser.add_subparsers(required=True, dest="command").add_parser(
        "run", help="Run a python-paillier or FATE script on a faster backend."
    )
    run.add_argument("--backend", metavar="NAME", help="The scheme to run on. By default, elgamal.")
    run.add_argument(
        "--frac-bits",
        type=int,
        choices=range(4, 49),
        metavar="N",
        help="The fractional bits of a float, from 4 to 48. By default, 16.",
    )
    run.add_argument("script", type=Path, metavar="SCRIPT", help="The Python file to run.")
    run.add_argument(
        "arguments", nargs=argparse.REMAINDER, metavar="ARGUMENTS", help="What the script gets."
    )
    given = parser.parse_args()
    try:
        find(given.backend or "elgamal")
        source = given.script.read_bytes()
    except (fastahe.Error, OSError) as error:
        run.error(str(error))

    # In the environment, the choice reaches any Python process that the script starts.
    shim = str(Path(__file__).parent / "phe" / "shim")
    settings = {
        "PYTHONPATH": os.pathsep.join(filter(None, [shim, os.environ.get("PYTHONPATH")])),
        "FASTAHE_BACKEND": given.backend,
        "FASTAHE_FRAC_BITS": given.frac_bits,
    }
    os.environ.update({name: str(value) for name, value in settings.items() if value})
    _install_on_import()

    # As `python script.py` would run it, but without importing numpy a second time.
    script = types.ModuleType("__main__")
    script.__file__ = str(given.script.absolute())
    sys.modules["__main__"], sys.argv = script, [str(given.script), *given.arguments]
    sys.path[: 0 if getattr(sys.flags, "safe_path", False) else 1] = [
        str(given.script.resolve().parent),
        shim,
    ]
    exec(compile(source, script.__file__, "exec", dont_inherit=True), vars(script))


if __name__ == "__main__":
    main()
