"""Who a container runs as and how it comes to read a party's data, on each kind of Docker."""

import os
import shutil
import stat
import tempfile
from pathlib import Path
from typing import Any

import docker

# The image's own user, which stands in for root.
_IMAGE_USER = 10001


class Confinement:
    def __init__(self, security_options: list[str], scratch: Path) -> None:
        """`security_options` are the daemon's, like "name=seccomp,profile=builtin"."""
        names = {option.partition(",")[0].removeprefix("name=") for option in security_options}
        self._scratch, self._selinux = scratch, "selinux" in names
        if "rootless" in names:
            # Root inside is the caller outside, and no other user may read the caller's files.
            self.user, self.group, self.other_groups = 0, 0, []
        else:
            self.user, self.group = os.getuid() or _IMAGE_USER, os.getgid() or _IMAGE_USER
            self.other_groups = [str(group) for group in os.getgroups() if group]

    def share(self, files: dict[str, Path]) -> dict[str, Any]:
        """Keys of a host config that show each file, read-only, in the folder that is its key."""
        if self._selinux:
            # A container may read only what has its label, and the user's files must keep theirs.
            binds = [f"{self._copy(path).parent}:{folder}:ro,Z" for folder, path in files.items()]
            return {"binds": binds}
        mounts = [
            docker.types.Mount(
                f"{folder}/{path.name}", str(self._readable(path)), "bind", read_only=True
            )
            for folder, path in files.items()
        ]
        return {"mounts": mounts}

    @property
    def _stands_in_for_root(self) -> bool:
        return os.getuid() == 0 and self.user != 0

    def _readable(self, path: Path) -> Path:
        """A container that stands in for root gets a copy of what only root may read."""
        if self._stands_in_for_root and not all(
            each.stat().st_mode & stat.S_IROTH for each in (path, *path.rglob("*"))
        ):
            return self._copy(path)
        return path.resolve()

    def _copy(self, path: Path) -> Path:
        """Alone in a new folder."""
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        (shutil.copytree if path.is_dir() else shutil.copy)(path, folder / path.name)
        if self._stands_in_for_root:
            for each in (folder, *folder.rglob("*")):
                os.chown(each, self.user, -1)
        return folder / path.name
