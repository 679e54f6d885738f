"""Builds the native extension. The metadata is in pyproject.toml."""

from setuptools import find_packages, setup
from setuptools_rust import RustExtension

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
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
