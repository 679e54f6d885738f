"""Reaches Docker, packs files for it, and builds the image whenever its sources have changed."""

import hashlib
import io
import os
import subprocess
import tarfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import docker
import fastahe
import vfl_datasets
from vfl.errors import RunError

# Under a tag like rust:1, the cached image might be older than native/Cargo.toml allows.
_OFFICIAL = {"PYTHON_IMAGE": "python:3.11-slim-bookworm", "RUST_IMAGE": "rust:1.95-slim-bookworm"}
_STAND_INS = {"PYTHON_IMAGE": "vfl-stand-in:python", "RUST_IMAGE": "vfl-stand-in:rust"}
_PACKAGES = {
    "crypto/fastahe": Path(fastahe.__file__).parent,
    "datasets/vfl_datasets": Path(vfl_datasets.__file__).parent,
    "vfl": Path(__file__).parents[1],
}
_FILES = ("docker/Dockerfile", "docker/requirements.py", "pyproject.toml")
_SKIPPED = {"target", "__pycache__", "image_sources"}


def connect() -> Any:
    try:
        client = docker.from_env(max_pool_size=256, timeout=20)
        client.ping()
    except (docker.errors.DockerException, OSError) as error:
        if "Permission" in str(error):
            raise RunError(
                "You have no permission to use Docker. Join the group docker, or use vfl train."
            ) from None
        raise RunError(
            "No Docker daemon answers. Start it, check DOCKER_HOST, or use vfl train."
        ) from None
    client.api.timeout = 120
    return client


def pack(files: dict[str, bytes], mode: int, owner: int = 0) -> bytes:
    """As a tar archive. The same files always give the same bytes."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode, entry.uid = len(content), mode, owner
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def unpack(chunks: Iterable[bytes]) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as archive:
        for entry in archive:
            if entry.isfile() and (file := archive.extractfile(entry)):
                yield entry.name, file.read()


def _build_files() -> Path:
    """A wheel carries a copy of what a checkout has at its root."""
    bundled = Path(__file__).with_name("image_sources")
    return bundled if bundled.is_dir() else _PACKAGES["vfl"].parent


def _context() -> bytes:
    root = _build_files()
    files = {name: (root / name).read_bytes() for name in _FILES}
    for prefix, folder in ({"native": root / "native"} | _PACKAGES).items():
        for parent, children, names in os.walk(folder):
            children[:] = set(children) - _SKIPPED
            for path in (Path(parent, name) for name in names if not name.endswith(".so")):
                files[f"{prefix}/{path.relative_to(folder).as_posix()}"] = path.read_bytes()
    return pack(files, 0o644)


def _present(client: Any, *images: str) -> bool:
    return all(client.images.list(image) for image in images)


def _bases(client: Any, note: Callable[[str], None]) -> dict[str, str]:
    """Those named in the environment, else the official ones, else local stand-ins."""
    named = {key: value for key in _OFFICIAL if (value := os.environ.get(f"VFL_{key}"))}
    for bases in (_OFFICIAL | named, _STAND_INS | named):
        if len(named) == len(_OFFICIAL) or _present(client, *bases.values()):
            return bases
    try:
        for key in _OFFICIAL.keys() - named.keys():
            note(f"Pulling {_OFFICIAL[key]}")
            client.images.pull(_OFFICIAL[key])
    except (docker.errors.DockerException, OSError):
        note("The base images cannot be pulled, so stand-ins are made here.")
        script = _build_files() / "docker" / "stand-ins"
        done = subprocess.run(["bash", script], capture_output=True, text=True, check=False)
        if done.returncode:
            raise RunError(
                "Docker can pull no base image, and no stand-in could be made. Name images in "
                f"VFL_PYTHON_IMAGE and VFL_RUST_IMAGE, or mend this:\n{done.stderr[-1000:].strip()}"
            ) from None
        return _STAND_INS | named
    return _OFFICIAL | named


def obtain_image(client: Any, extras: str, note: Callable[[str], None]) -> str:
    """The tag, which is a hash of all that goes into the image."""
    context = _context()
    wanted = repr([extras, *(os.environ.get(f"VFL_{key}") for key in _OFFICIAL)])
    tag = f"vfl:{hashlib.sha256(context + wanted.encode()).hexdigest()[:16]}"
    if _present(client, tag):
        return tag
    bases, log = _bases(client, note), deque[str](maxlen=15)
    note(f"Building the image {tag}. The first time takes some minutes.")
    steps = client.api.build(
        fileobj=io.BytesIO(context),
        custom_context=True,
        dockerfile="docker/Dockerfile",
        tag=tag,
        buildargs={**bases, "EXTRAS": extras},
        # Where stand-ins are needed, packages may be within reach of this machine alone.
        network_mode="host" if set(bases.values()) & set(_STAND_INS.values()) else None,
        rm=True,
        forcerm=True,
        decode=True,
    )
    for step in steps:
        log.extend(line for line in step.get("stream", "").splitlines() if line.strip())
        if "error" in step:
            raise RunError(
                "\n  ".join(
                    [f"The image could not be built: {step['error']}. Its last lines:", *log]
                )
            )
    return tag
