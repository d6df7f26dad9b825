"""A checkout in the loop's hands: the user's own, or a job's worktree.

Between tasks its files are exactly the tree `self.tree`, and HEAD is `self.tip`. That is known from a private
index, which nothing that an agent does to the real one can disturb. Every change goes the same way: take all
that is there into a tree, save that if any of it is to go, and only then touch the files.
"""

import functools
import glob
import os
import re
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from onward.agents import placeholders
from onward.runner import untracked
from onward.store import gitlocks, history, memory
from onward.store.disk import Log
from onward.store.flight import Lease
from onward.store.git import Blobs, Git, GitError, nul_list
from onward.store.project import CONFIG, OWN, Project
from onward.store.shelf import LEFTOVERS, Shelf, way_back
from onward.store.status import Status, scan
from onward.store.trees import Comparison, merge, overlay

LARGEST_NEW_FILE = 100 << 20  # GitHub takes nothing larger
MANIFEST = re.compile(
    r".*\.lock|.*-lock\.\w+|requirements.*\.txt|package\.json|pyproject\.toml|setup\.(py|cfg)|Pipfile|Cargo\.toml"
    r"|go\.(mod|sum)|Gemfile|pom\.xml|build\.gradle(\.kts)?|composer\.json|mix\.exs"
)
OPERATIONS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


def listing(paths: Iterable[str], most: int = 8) -> str:
    names = [os.fsencode(path).decode(errors="replace") for path in sorted(paths)]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


@dataclass
class Findings:
    """What came to light when the files were taken into a tree."""

    new: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)  # new files that git ignores
    disturbed: list[str] = field(default_factory=list)  # the user's untracked files
    notices: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # work that git cannot hold


class Workspace:
    def __init__(self, project: Project, shelf: Shelf, home: Path, lease: Lease, say: Callable[[str], None]) -> None:
        self.project, self.shelf, self.home, self.lease, self.say = project, shelf, home, lease, say
        self.root = Path(lease.root)
        self.folder = self.root / lease.prefix
        self.real = Git(self.root, project.git.env)
        self.git_dir = project.git_dir if lease.in_place else Path(self.real("rev-parse", "--absolute-git-dir"))
        self.index = home / "index"
        self.git = Git(self.root, project.git.env, self.index)
        self.user_files = untracked.UserFiles(self.root, home)
        self.ignored = {os.fsdecode(path) for path in lease.ignored}
        self.by_products: set[str] = set()  # paths that checks have been seen to leave behind
        self.set_up = False  # `setup` has run since a manifest last changed
        self._log = Log(home / "lease.jsonl")
        self._trees: dict[str, str] = {}
        self._hooks: tuple[int, Path] | None = None
        self.tree = ""
        self._real_index = self._index_mark()

    @property
    def tip(self) -> str:
        return self.lease.tip

    def begin(self, head: str | None = None) -> None:
        """From here on, a crash leaves this workspace to recovery. The files are taken to be those of `head`."""
        head = head or self.tip
        for stale in (self.index, self.index.with_suffix(".lock")):
            stale.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.copy2(self.git_dir / "index", self.index)  # for its file times, and what a sparse checkout hides
        try:
            self.git("read-tree", "--reset", head)
        except GitError:  # a power cut can leave the real index torn
            self.index.unlink(missing_ok=True)
            self.git("read-tree", head)
        self.tree = self.tree_of(head)
        self._log.append(msgspec.json.encode(self.lease))
        self.hide_own_files()

    @functools.cached_property
    def _blobs(self) -> Blobs:
        return Blobs(self.git_dir, self.git.env)

    def compare(self, old: str, new: str, added: Mapping[str, bytes] | None = None) -> Comparison:
        return Comparison(self.git, self._blobs, old, new, added or {})

    def close(self) -> None:
        if "_blobs" in vars(self):
            self._blobs.close()
        self._log.close()
        (self.home / "lease.jsonl").unlink()
        shutil.rmtree(self.home)

    def note(self, **changes: object) -> None:
        if (lease := self.lease.but(**changes)) != self.lease:
            self._log.append(msgspec.json.encode(lease))
            self.lease = lease

    def tree_of(self, commit: str) -> str:
        if commit not in self._trees:
            self._trees[commit] = self.git("rev-parse", f"{commit}^{{tree}}")
        return self._trees[commit]

    def hide_own_files(self) -> None:
        file = self.folder / OWN / ".gitignore"
        if not file.is_file() or not file.stat().st_size:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(memory.IGNORED)

    def is_own(self, path: str) -> bool:
        prefix = self.lease.prefix
        return path in (self.lease.plan, prefix + CONFIG) or path.startswith(f"{prefix}{OWN}/")

    def load(self, tree: str) -> None:
        """Make the files equal to a tree. Git refuses if that would overwrite anything unknown."""
        if tree != self.tree:
            try:
                self.switch(tree)
            except GitError:
                self.settle()
                self.switch(tree)

    def switch(self, tree: str) -> None:
        paths = self.git.changed(self.tree, tree)
        self.git("read-tree", "-m", "-u", self.tree, tree)
        self.tree = tree
        self._changed(paths)

    def _changed(self, paths: Iterable[str]) -> None:
        for path in map(Path, paths):
            self.set_up &= not MANIFEST.fullmatch(path.name)
            if path.suffix == ".py":  # Python would trust the old bytecode if the size and the second are the same
                for stale in (self.root / path.parent / "__pycache__").glob(f"{glob.escape(path.stem)}.*.pyc"):
                    stale.unlink(missing_ok=True)

    def follow(self, tip: str) -> None:
        """Move a worktree's HEAD to the branch tip."""
        if tip != self.tip:
            self.note(tip=tip)
            self.real("update-ref", "--no-deref", "HEAD", tip)
            self.real("read-tree", "--reset", tip)
            self._real_index = self._index_mark()

    def add(self, paths: Collection[str]) -> None:
        if paths:
            self.git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=nul_list(paths))
            self.tree = self.git("write-tree")
            self._changed(paths)

    def hooks(self) -> Path:
        """Asked again when git's config changes, as it does when a project installs its hooks."""
        mark = (self.project.common_dir / "config").stat().st_mtime_ns
        if self._hooks is None or self._hooks[0] != mark:
            self._hooks = mark, self.real.hooks_folder()
        return self._hooks[1]

    def take_staged(self) -> None:
        """A hook may have staged its changes in the private index."""
        self.tree = self.git("write-tree")

    def advance(self, commit: str, why: str) -> None:
        """Move HEAD to a commit of the files as they are; only from the tip that we know."""
        ref = [f"refs/heads/{self.lease.branch}"] if self.lease.in_place else ["--no-deref", "HEAD"]
        with gitlocks.publishing(self.index, self.git_dir):
            self.real("update-ref", "-m", why, *ref, commit, self.tip)
        self._real_index = self._index_mark()
        self._trees = {commit: self.tree}
        self.lease = self.lease.but(tip=commit)  # recovery finds it on top of the old tip

    def capture(self, name: str, began: float) -> Findings:
        """Take in what an agent did. Its changes to the plan, to our files and to the user's are saved and put back."""
        placeholders.clear(self.folder, self.project.common_dir)
        if self.lease.in_place and (self.git_dir / "index.lock").exists():
            gitlocks.clear_ours(self.project, began, time.time())
        found = self.absorb()
        strays = [path for path in found.new if path in self.by_products]
        own = [path for path in self.git.changed(self.tree_of(self.tip), self.tree) if self.is_own(path)]
        if unwanted := {*own, *strays, *found.disturbed}:
            ref = self.shelf.save(name if own or found.disturbed else LEFTOVERS, self.tree, self.tip, "put back")
            self.load(overlay(self.git, self.tree, self.tip, unwanted))
            self.user_files.restore(found.disturbed)
            if own or found.disturbed:
                names = listing({*own, *found.disturbed})
                found.notices.append(f"Put back, as they are not an agent's to change: {names}. {way_back(ref)}")
            if strays:
                found.notices.append(f"Left out, as the checks make them: {listing(strays)}")
        return found

    def settle(self, *, keep_edits: bool = False) -> bool:
        """Clear up after a check or a hook. True if it edited tracked files, and `keep_edits` kept that."""
        before, tip = self.tree, self.tip
        found = self.absorb()
        if self.tip != tip:  # a person has committed
            before, conflicts = merge(self.git, tip, self.tip, before)
            before = overlay(self.git, before, self.tree, conflicts)
        wanted = before
        if keep_edits and self.tree != before:
            own = [path for path in self.git.changed(before, self.tree) if self.is_own(path)]
            wanted = overlay(self.git, self.tree, before, {*own, *found.new, *found.disturbed})
        if wanted != self.tree:
            paths = self.git.changed(wanted, self.tree)
            ref = self.shelf.save(LEFTOVERS, self.tree, self.tip, "left behind by a check")
            if not self.by_products.issuperset(paths):
                self.say(f"Left behind by a check, and set aside: {listing(paths)}. {way_back(ref)}")
            # An empty file is more likely the check's touch on something that the work has yet to fill.
            self.by_products.update(path for path in found.new if (self.root / path).lstat().st_size)
            self.switch(wanted)
        self.user_files.restore(found.disturbed)
        for line in (*found.notices, *found.problems):
            self.say(line)
        return wanted != before

    def absorb(self) -> Findings:
        """Make `self.tree` all that is in the files, and undo an agent's git commands."""
        self.hide_own_files()
        spare = {os.fsdecode(path) for path in self.lease.spared}.__contains__
        status, found = scan(self.git), Findings()
        found.hidden = [path for path in status.ignored if path not in self.ignored and not path.endswith("/")]
        self.ignored.update(status.ignored)
        found.disturbed = [path for path in self.user_files.disturbed() if not spare(path)]
        edited = [path for path in status.edited if not spare(path)]
        found.new = self._admit([path for path in status.new if not spare(path)], edited, found)
        present = [path for path in found.disturbed if (self.root / path).is_file()]
        self.add([*edited, *found.new, *present])
        if any(path.rpartition("/")[2] == ".gitignore" for path in (*edited, *found.new)):
            self._drop_ignored()
        for path in status.submodules:
            if not spare(path):
                found.problems.append(self._clean_submodule(path))
        self._mend_head(status, found)
        return found

    def ignore(self, paths: Collection[str]) -> None:
        """Leave these alone from now on, even after a crash, though no rule hides them."""
        self.ignored.update(paths)
        self.note(ignored=tuple(sorted({*self.lease.ignored, *map(os.fsencode, paths)})))

    def _admit(self, paths: list[str], edited: list[str], found: Findings) -> list[str]:
        """The new files that may be staged."""
        paths = [path for path in paths if path not in self.user_files and not untracked.installed(path)]
        left_out = {path for path in paths if untracked.under(path, self.ignored)}
        rules_changed = any(path.rpartition("/")[2] == ".gitignore" for path in (*edited, *paths))
        if paths and rules_changed:
            left_out.update(untracked.ignored_at(self.git, self._blobs, self.git_dir, self.tip, paths))
            if left_out:
                self.ignore(left_out)
                found.notices.append(f"Left out, as git ignored them earlier in this run: {listing(left_out)}")
        admitted = []
        for path in paths:
            if path in left_out:
                continue
            if untracked.is_cache(path):
                (self.root / path).unlink()
                with suppress(OSError):
                    (self.root / path).parent.rmdir()
            elif path.endswith("/"):
                kept = self.shelf.move(self.root, path)
                found.problems.append(
                    f"{listing([path])} is a git repository of its own. Make it plain files, or have git ignore it. "
                    f"Moved to {kept}"
                )
            elif (size := (self.root / path).lstat().st_size) > LARGEST_NEW_FILE and not self._filtered(path):
                kept = self.shelf.move(self.root, path)
                found.problems.append(
                    f"{listing([path])} has {size >> 20} MB. Make it smaller, or have git ignore it. Moved to {kept}"
                )
            else:
                admitted.append(path)
        return admitted

    def _filtered(self, path: str) -> bool:
        return self.git.names("check-attr", "-z", "filter", "--", path)[2] not in ("unspecified", "unset")

    def _drop_ignored(self) -> None:
        """Unlanded files that a new rule hides leave the tree, and stay on disk."""
        hidden = set(self.git.names("ls-files", "-z", "--cached", "--ignored", "--exclude-standard"))
        added = self.git.names(
            "diff-tree", "-r", "-z", "--name-only", "--no-renames", "--diff-filter=A", self.tip, self.tree
        )
        if paths := hidden.intersection(added):
            self.git("update-index", "--force-remove", "-z", "--stdin", stdin=nul_list(paths))
            self.tree = self.git("write-tree")

    def _clean_submodule(self, path: str) -> str:
        inner = Git(self.root / path, {**self.git.env, **history.AGENT_IDENTITY})
        inner(
            "stash",
            "push",
            "--include-untracked",
            "--message",
            "Set aside by Onward",
            env={"GIT_LITERAL_PATHSPECS": "0"},
        )
        inner("update-ref", f"refs/onward/{(head := inner('rev-parse', 'HEAD'))[:12]}", head)
        inner("checkout", "--quiet", "--detach", self.git("rev-parse", f"{self.tree}:{path}"))
        return (
            f"{listing([path])} is a submodule, and work inside one cannot land. "
            "What was there is in its `git stash list`, and its commits are under its refs/onward/"
        )

    def _index_mark(self) -> tuple[int, int] | None:
        with suppress(FileNotFoundError):
            stat = (self.git_dir / "index").stat()
            return stat.st_ino, stat.st_mtime_ns
        return None

    def _mend_head(self, status: Status, found: Findings) -> None:
        branch, base = (self.lease.in_place and self.lease.branch) or None, self.tip
        for marker, command in OPERATIONS.items():
            if (self.git_dir / marker).exists():
                self.real.ask(command, "--quit")
        moved = (status.head, status.branch) != (base, branch)
        if moved:
            tip, buried = history.honest_tip(self.real, branch, base) if branch else (base, [])
            if buried:
                tip = history.undo(self.real, tip, buried)
                found.notices.append(f"A person committed on top of the agent's commits, so {tip[:8]} undoes those")
            if status.head and not buried and history.beneath_agent(self.real, status.head) != tip:
                self._return_to(tip, status.head, found)
            if branch:
                old = self.real.resolve(f"refs/heads/{branch}") or ""
                self.real("update-ref", "-m", "onward: undo the agent's commits", f"refs/heads/{branch}", tip, old)
                self.real("symbolic-ref", "HEAD", f"refs/heads/{branch}")
            else:
                self.real("update-ref", "--no-deref", "HEAD", tip)
            self.note(tip=tip)
        if moved or self._index_mark() != self._real_index:
            self.reset_real_index()

    def _return_to(self, tip: str, head: str, found: Findings) -> None:
        """The agent rewrote history or went elsewhere. Save that, and keep just the files that it changed there."""
        ref = self.shelf.save(self.lease.item or "history", self.tree, head, "the agent's own history")
        start = history.beneath_agent(self.real, head) or tip
        kept = [*self.git.changed(start, self.tree), *map(os.fsdecode, self.lease.spared)]
        self.switch(overlay(self.git, self.tree_of(tip), self.tree, kept))
        found.notices.append(
            f"The agent rewrote history or left the branch, which is put back. Its version: git log {ref}"
        )

    def reset_real_index(self) -> None:
        gitlocks.await_index(self.git_dir)
        try:
            self.real("read-tree", "--reset", self.tip)
        except GitError:
            (self.git_dir / "index").unlink(missing_ok=True)
            self.real("read-tree", self.tip)
        self._real_index = self._index_mark()
