"""A container's limits on each kind of Docker: its user, the data it may read, and its memory."""

import os
import shutil
import stat
import tempfile
import threading
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

import docker
from vfl.storage import FILE_MODE, FOLDER_MODE

# The image's own user, which stands in for root.
_IMAGE_USER = 10001
# A party that is stuck has under 1 MiB of cached files. With 7 MiB it is slow, but finishes.
_LEAST_CACHE = 2 << 20
_FAULTS_A_SECOND = 50
_SECONDS = 5


class Confinement:
    def __init__(self, security_options: list[str], scratch: Path) -> None:
        """`security_options` are the daemon's, like "name=seccomp,profile=builtin"."""
        names = {option.partition(",")[0].removeprefix("name=") for option in security_options}
        self._scratch, self._selinux = scratch, "selinux" in names
        self._remaps_users = "userns" in names
        if "rootless" in names:
            # Root inside is the caller outside, and no other user may read the caller's files.
            self.user, self.group, self.other_groups = 0, 0, []
        else:
            self.user, self.group = os.getuid() or _IMAGE_USER, os.getgid() or _IMAGE_USER
            self.other_groups = [str(group) for group in os.getgroups() if group]

    def mounts(self, files: dict[str, Path]) -> dict[str, Any]:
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
        """A container that is not the caller outside gets a copy of what is private."""
        if (self._stands_in_for_root or self._remaps_users) and not all(
            each.stat().st_mode & stat.S_IROTH for each in (path, *path.rglob("*"))
        ):
            return self._copy(path)
        return path.resolve()

    def _copy(self, path: Path) -> Path:
        """Alone in a new folder."""
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        (shutil.copytree if path.is_dir() else shutil.copy)(path, folder / path.name)
        for each in (folder, *folder.rglob("*")):
            mode = FOLDER_MODE if each.is_dir() else FILE_MODE
            # Docker does not say who a remapped user is. The scratch folder keeps all others out.
            each.chmod(mode | (mode >> 6 & 0o5) if self._remaps_users else mode)
            if self._stands_in_for_root:
                os.chown(each, self.user, -1)
        return folder / path.name


def comes_to_thrash(samples: Iterable[dict[str, Any]], progress: threading.Event) -> bool:
    """Reads Docker's statistics, which come once a second, until they show it or end.

    At its limit, a container can still give up the pages of its own code, and then reads them back
    at once. The kernel counts that as progress and kills nothing, so the program may crawl for
    ever. A party that keeps setting `progress` is only slow, and may finish.
    """
    # Both versions of cgroups have these counters. A stopped container has none.
    counters = (sample.get("memory_stats", {}).get("stats") or {} for sample in samples)
    seconds = 0
    for before, now in pairwise(counters):
        cache = now.get("active_file", 0) + now.get("inactive_file", 0)
        faults = now.get("pgmajfault", 0) - before.get("pgmajfault", 0)
        starved = cache < _LEAST_CACHE and faults >= _FAULTS_A_SECOND
        seconds = seconds + 1 if starved and not progress.is_set() else 0
        progress.clear()
        if seconds == _SECONDS:
            return True
    return False
