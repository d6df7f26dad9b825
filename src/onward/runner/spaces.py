"""The workspaces of a run: the user's checkout, or a worktree for each job."""

import functools
import json
import os
import shutil
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

from onward.runner import checkout, untracked
from onward.runner.config import Settings
from onward.runner.site import Site
from onward.runner.workspace import Workspace
from onward.store.flight import Lease
from onward.store.git import listing
from onward.store.project import CONFIG, Project, short_hash
from onward.store.shelf import LEFTOVERS, way_back

MAIN = "main"


def homes(project: Project) -> Path:
    return project.private / "spaces"


def _worktree_name(project: Project) -> str:
    return f"onward-{short_hash(str(project.git_dir))}"


def _worktrees(project: Project) -> Path:
    """Outside the checkout, where test runners would find them, and outside .git, where agents may not write."""
    env = project.git.env
    cache = env.get("XDG_CACHE_HOME") or Path(env.get("HOME") or Path.home(), ".cache")
    return Path(cache, "onward", "worktrees").resolve()


def remove_worktrees(project: Project) -> None:
    """Whole or half made. Their work has been saved."""
    for parent in (_worktrees(project), project.common_dir / "worktrees"):
        for folder in parent.glob(f"{_worktree_name(project)}-*"):
            shutil.rmtree(folder, ignore_errors=True)


def give_back(space: Workspace, name: str, why: str) -> str | None:
    """Set aside whatever the workspace holds beyond its tip. Returns the ref, if that saved anything new."""
    ref = None
    if space.tree != space.tree_of(space.tip):
        known = space.shelf.has(name, space.tree)
        ref = space.shelf.save(name, space.tree, space.tip, why)
        space.load(space.tree_of(space.tip))
        ref = None if known else ref
    return ref


class Spaces:
    def __init__(self, site: Site, settings: Settings, branch: str, plan: str) -> None:
        self.site, self.settings, self.branch, self.plan = site, settings, branch, plan
        self.all: list[Workspace] = []
        self._free: list[Workspace] = []
        self._lock = threading.Lock()
        self._named: set[str] = set()

    def _open(self, name: str, root: Path, tip: str) -> Workspace:
        project = self.site.project
        lease = Lease(str(root), tip, self.branch, self.plan, project.prefix, self.settings.in_place)
        return Workspace(project, self.site.shelf, homes(project) / name, lease, self.site.say)

    def adopt(self) -> Workspace:
        """Take the user's checkout, which must be clean."""
        project = self.site.project
        tip, status = checkout.commit_inputs(self.site, self.branch, self.plan, must_be_clean=True)
        space = self._open(MAIN, project.top, tip)
        loose = [path for path in status.new if not space.is_own(path) and not untracked.installed(project.top, path)]
        steering = [path for path in status.ignored if path == project.prefix + CONFIG]
        space.user_files.keep([*steering, *(path for path in loose if not untracked.is_cache(path))])
        space.ignored.keep([*status.ignored, *filter(untracked.is_cache, loose)])
        space.begin()
        if unnamed := {path for path in loose if not untracked.is_cache(path)} - self._named:
            self._named |= unnamed
            self.site.say(f"Untracked, so checks see them and a clone will not; never committed: {listing(unnamed)}")
        self.all, self._free = [space], [space]
        return space

    def _add_worktree(self, tip: str) -> Workspace:
        project, number = self.site.project, len(self.all) + 1
        root = _worktrees(project) / f"{_worktree_name(project)}-{number}"
        root.parent.mkdir(parents=True, exist_ok=True)
        # The name is free, since recovery removes ours, so git gives its own folder for the worktree the same one.
        project.git("worktree", "add", "--quiet", "--force", "--detach", str(root), tip)
        space = self._open(str(number), root, tip)
        space.begin()
        self.all.append(space)
        return space

    @functools.cached_property
    def _hooks(self) -> list[Path]:
        """Husky keeps them in an ignored folder of the checkout, which a worktree would lack."""
        project = self.site.project
        folder = project.git.hooks_folder()
        return [folder] if folder.is_dir() and not folder.is_relative_to(project.common_dir) else []

    def _copy(self, space: Workspace) -> None:
        """Each time, since an agent's `git clean` takes them away."""
        project = self.site.project
        sources = [match for pattern in self.settings.copy for match in project.folder.glob(pattern)]
        for source in (*sources, *self._hooks):
            target = space.root / (path := os.path.relpath(source, project.top))
            if not path.startswith("..") and not os.path.lexists(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                space.ignored.keep([f"{path}/" if source.is_dir() else path])
                shutil.copytree(source, target, symlinks=True) if source.is_dir() else shutil.copy2(source, target)

    @contextmanager
    def take(self, item: str | None, tip: str, active: Collection[str] = ()) -> Iterator[Workspace]:
        """A free workspace. An active item keeps its own if it can, with all that was built or installed there."""
        with self._lock:
            self._free.sort(key=lambda free: (free.lease.item == item, free.lease.item not in active))
            wanted = self._free and self._free[-1].lease.item != item and self._free[-1].lease.item in active
            if self._free and not (wanted and len(self.all) < self.settings.jobs):
                space = self._free.pop()
            else:
                space = self._add_worktree(tip)
        try:
            if not self.settings.in_place:
                space.follow(tip)
                self._copy(space)
            if item and item != space.lease.item:
                space.note(item=item, call=None, finished=None)
            yield space
        finally:
            with self._lock:
                self._free.append(space)

    def release(self) -> None:
        """Leave the checkout as HEAD has it, and no worktree behind."""
        while self.all:
            space = self.all[-1]
            space.settle()
            if ref := give_back(space, space.lease.item or LEFTOVERS, "the run stopped"):
                self.site.say(f"Unlanded work is set aside. {way_back(ref)}")
            if not self.settings.in_place:
                space.save_ignored_work()
            space.close()
            self.all.pop()
        self._free = []
        remove_worktrees(self.site.project)


def editable_installs(project: Project) -> list[str]:
    """Packages of the Python on PATH that are imported from this checkout, wherever a check runs."""
    python = shutil.which("python3", path=project.git.env.get("PATH"))
    found = []
    for record in Path(python).parent.parent.glob("lib/python*/site-packages/*/direct_url.json") if python else ():
        with suppress(OSError, ValueError, KeyError, TypeError):
            origin = json.loads(record.read_bytes())
            source = Path(unquote(origin["url"]).removeprefix("file://"))
            if origin["dir_info"]["editable"] and source.is_relative_to(project.top):
                found.append(record.parent.name.partition("-")[0])
    return found
