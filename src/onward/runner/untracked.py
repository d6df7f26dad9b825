"""Files that are in the checkout and not in git. The user's are guarded; ignored ones are left alone."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

from onward.store import flight
from onward.store.git import Blobs, Git, nul_list

LARGEST_COPY = 20 << 20
_INSTALLED = {"node_modules", ".venv"}  # as good as ignored, even where nobody has said so yet


def under(path: str, entries: Collection[str]) -> bool:
    """Whether a path is one of the entries, or inside one that ends with a slash."""
    return path in entries or any(path[: at + 1] in entries for at, char in enumerate(path) if char == "/")


def installed(path: str) -> bool:
    return not _INSTALLED.isdisjoint(path.split("/")[:-1])


def is_cache(path: str) -> bool:
    return "/__pycache__/" in f"/{path}"


def ignored_at(git: Git, blobs: Blobs, git_dir: Path, commit: str, paths: Collection[str]) -> list[str]:
    """Those of the paths that the commit's own ignore files would hide."""
    listed = git.names("ls-tree", "-r", "-z", "--name-only", commit)
    rules = [path for path in listed if path.rpartition("/")[2] == ".gitignore"]
    with tempfile.TemporaryDirectory(prefix="onward-") as folder:
        for path in rules:
            (file := Path(folder, path)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(blobs.read(commit, path) or b"")
        env = {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": folder, "GIT_LITERAL_PATHSPECS": "0"}
        asked = nul_list(f"./{path}" for path in paths)
        done = Git(Path(folder), git.env).run(
            "check-ignore", "--no-index", "-z", "--stdin", stdin=asked, ok=(0, 1), env=env
        )
    return [path[2:] for path in os.fsdecode(done.stdout).split("\0")[:-1]]


class UserFiles:
    """Copies of the files that were untracked at the start, kept until the run has cleaned up."""

    def __init__(self, root: Path, home: Path) -> None:
        self._root, self._home = root, home / "untracked"
        self._list = home / "untracked.json"
        # Names go through JSON as bytes, since they need not be text.
        saved = flight.load(self._list, list[tuple[bytes, list[int]]]) or []
        self._marks = {os.fsdecode(path): mark for path, mark in saved}

    def __contains__(self, path: str) -> bool:
        return path in self._marks

    def keep(self, paths: Iterable[str]) -> None:
        for path in paths:
            source, copy = self._root / path, self._home / path
            copy.parent.mkdir(parents=True, exist_ok=True)
            if mark := self._mark(path):
                try:
                    if mark[0] <= LARGEST_COPY:
                        shutil.copy2(source, copy, follow_symlinks=False)
                    else:
                        os.link(source, copy)  # guards against removal, though not against an edit in place
                except OSError:
                    if os.access(source, os.R_OK):
                        shutil.copy2(source, copy, follow_symlinks=False)
                self._marks[path] = mark
        if self._marks:
            flight.save(self._list, [(os.fsencode(path), mark) for path, mark in self._marks.items()])

    def _mark(self, path: str) -> list[int] | None:
        try:
            stat = (self._root / path).lstat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return [stat.st_size, stat.st_mtime_ns, stat.st_mode]

    def disturbed(self) -> list[str]:
        return [path for path, mark in self._marks.items() if self._mark(path) != mark]

    def forget(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._marks.pop(path, None)

    def restore(self, paths: Iterable[str]) -> None:
        """Whatever stood in their place has been saved and removed by now."""
        for path in paths:
            target = self._root / path
            if not os.path.lexists(target) and os.path.lexists(self._home / path):
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self._home / path, target, follow_symlinks=False)
            self._marks[path] = self._mark(path) or []
