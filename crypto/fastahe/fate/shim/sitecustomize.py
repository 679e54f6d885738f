"""With this folder on the path, Python swaps FATE's cipher as soon as FATE is imported.

It runs at the start of every process, so it imports nothing heavy until then.
"""

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

# The core package of FATE 2, that of FATE 1, and the regressions.
_WATCHED = ("fate.arch", "fate_arch", "fate.ml.glm")


class Watcher:
    """A finder that leaves the search to the others, and acts once the module has run."""

    def __init__(self) -> None:
        self._searching = set[str]()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _WATCHED or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.remove(name)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            from fastahe.fate._patch import patch, patch_regressions, require_supported

            require_supported(name)
            execute(module)
            if name == "fate.ml.glm":
                patch_regressions(module)
            else:
                patch()

        spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


def run_the_one_that_this_hides() -> None:
    here = os.path.dirname(__file__)
    spec = PathFinder.find_spec(__name__, [folder for folder in sys.path if folder != here])
    if spec is not None and spec.loader is not None:
        sys.modules[__name__] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


sys.meta_path.insert(0, Watcher())
if __name__ == "sitecustomize":
    run_the_one_that_this_hides()
