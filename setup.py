"""Builds the native extension. The metadata is in pyproject.toml."""

import shutil
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py
from setuptools_rust import RustExtension


class WithImageSources(build_py):
    """Ships what `vfl simulate` needs to build its image without a checkout."""

    def run(self):
        super().run()
        target = Path(self.build_lib, "vfl", "launch", "image_sources")
        shutil.rmtree(target, ignore_errors=True)
        for folder in ("docker", "native"):
            shutil.copytree(folder, target / folder, ignore=shutil.ignore_patterns("target"))
        shutil.copy("pyproject.toml", target)


setup(
    packages=[
        *find_packages("crypto"),
        *find_packages("datasets"),
        *find_packages(include=["vfl", "vfl.*"]),
    ],
    package_dir={
        "fastahe": "crypto/fastahe",
        "vfl_datasets": "datasets/vfl_datasets",
        "vfl": "vfl",
    },
    rust_extensions=[
        RustExtension(
            "fastahe._native",
            "native/python/Cargo.toml",
            debug=False,
            cargo_manifest_args=["--locked"],
        )
    ],
    cmdclass={"build_py": WithImageSources},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
