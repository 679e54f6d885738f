"""Builds vfl. The metadata is in pyproject.toml.

No index has fastahe, so a build from source brings its own copy. That lies in a private folder, and
shares no file with the distribution `fastahe`. With VFL_WITHOUT_FASTAHE=1, as in scripts/wheels,
vfl requires that distribution instead.
"""

import os
import shutil
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py
from setuptools.command.egg_info import egg_info
from setuptools.command.install_lib import install_lib
from setuptools_rust import RustExtension

PRIVATE = "_vfl_private"
PRIVATE_INIT = '''\
"""Puts vfl's own fastahe ahead of one that is installed beside it, perhaps of another release."""

import os
import sys

sys.path.insert(sys.path.index(os.path.dirname(__path__[0])), __path__[0])
'''


class WithImageSources(build_py):
    """Ships what `vfl simulate` needs to build its image without a checkout."""

    def run(self):
        super().run()
        target = Path(self.build_lib, "vfl", "launch", "image_sources")
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree("native", target / "native", ignore=shutil.ignore_patterns("target"))
        shutil.copy("pyproject.toml", target)
        # Not all of that folder, since data and keys may lie beside its Compose files.
        (target / "docker").mkdir()
        for name in ("Dockerfile", "requirements.py", "stand-ins"):
            shutil.copy(Path("docker", name), target / "docker")


class WithPrivateFastahe(install_lib):
    def run(self):
        super().run()
        root = Path(self.install_dir)
        os.renames(root / "fastahe", root / PRIVATE / "fastahe")
        (root / PRIVATE / "__init__.py").write_text(PRIVATE_INIT)
        # The first line is for editors and type checkers, which do not run the second.
        (root / f"{PRIVATE}.pth").write_text(f"{PRIVATE}\nimport {PRIVATE}\n")


class RequiringFastahe(egg_info):
    def run(self):
        # PyPI takes no version with a "+", so no stranger's package there can meet this.
        self.distribution.install_requires.append(f"fastahe=={self.distribution.get_version()}+vfl")
        super().run()


packages = [*find_packages("datasets"), *find_packages(include=["vfl", "vfl.*"])]
folders = {"vfl_datasets": "datasets/vfl_datasets", "vfl": "vfl"}

if os.environ.get("VFL_WITHOUT_FASTAHE") == "1":
    setup(
        packages=packages,
        package_dir=folders,
        cmdclass={"build_py": WithImageSources, "egg_info": RequiringFastahe},
    )
else:
    setup(
        packages=[*find_packages("crypto"), *packages],
        package_dir={"fastahe": "crypto/fastahe", **folders},
        rust_extensions=[
            RustExtension(
                "fastahe._native",
                "native/python/Cargo.toml",
                debug=False,
                cargo_manifest_args=["--locked"],
            )
        ],
        cmdclass={"build_py": WithImageSources, "install_lib": WithPrivateFastahe},
        options={"bdist_wheel": {"py_limited_api": "cp310"}},
    )
