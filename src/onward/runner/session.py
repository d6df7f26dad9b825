"""A run in progress: its state, and the one way to change it."""

import functools
import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from onward.core.events import BranchMoved, Event
from onward.core.state import State
from onward.core.turn import plan_changes, turn
from onward.core.values import Work
from onward.plans import Plan
from onward.runner import head, reading
from onward.runner.config import Settings
from onward.runner.remote import Remote
from onward.runner.site import Site
from onward.runner.spaces import Spaces
from onward.runner.workspace import Workspace
from onward.store import history
from onward.store.flight import Activity
from onward.store.git import listing
from onward.store.journal import Journal
from onward.store.trees import merge, overlay

Listener = Callable[[Event, State], None]


class WorkLost(Exception):
    """The journal names a tree that this repository does not have."""


@dataclass
class Session:
    site: Site
    settings: Settings
    branch: str
    tip: str
    path: str  # of the plan
    plan: Plan
    journal: Journal
    state: State
    spaces: Spaces
    command: str  # that resumes the run
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # that stand for an agent or a check
    remote: Remote | None = None
    listeners: list[Listener] = field(default_factory=list)
    # Held to change the state, and from a commit's first write until its event is folded; notified of each event.
    lock: threading.Condition = field(default_factory=threading.Condition)
    subjects: list[str] | None = None  # of the latest commits
    plan_bytes: bytes | None = None  # that `plan` was read from, if that was a file that we wrote

    @functools.cached_property
    def sign(self) -> bool:
        return history.signs(self.site.project.git)

    def record(self, event: Event) -> Event:
        with self.lock:
            event = self.journal.stamp(event)
            self.journal.append(event)
            self.fold(event)
            return event

    def fold(self, event: Event) -> None:
        self.state = turn(self.state, event)
        for listener in self.listeners:
            listener(event, self.state)
        self.lock.notify_all()

    def workspace(self, item: str | None) -> AbstractContextManager[Workspace]:
        """At the branch tip. In place, each look at the files has told us where that is."""
        return self.spaces.take(item, self.tip if self.settings.in_place else self.reread(), self.state.active)

    def note_plan(self, files: reading.Files) -> None:
        if change := plan_changes(self.state, reading.items_of(self.site.project, self.plan, self.path, files)):
            self.record(change)

    def reread(self, tip: str | None = None) -> str:
        """Look at the branch, unless its tip is given. If someone else has moved it, read the plan there."""
        with self.lock:
            tip = tip or self.site.project.tip(self.branch) or self.tip
            if tip != self.tip and not self.settings.in_place and self.branch != self.site.project.branch():
                for line in head.purge(self.site.shelf, self.branch, self.tip):  # an agent can check it out
                    self.site.say(line)
                tip = self.site.project.tip(self.branch) or self.tip
            if tip != self.tip:
                files = reading.in_commit(self.site.project, tip)
                self.plan, self.plan_bytes = reading.plan_in(files, self.path, self.settings), None
                self.tip, self.subjects = tip, None
                self.record(BranchMoved(tip))
                self.note_plan(files)
            return tip


@dataclass
class Job:
    """One task being performed."""

    session: Session
    state: State  # as it was when the task began
    space: Workspace
    name: str  # of its logs
    activity: Activity

    def on_tip(self, work: Work | None) -> Work:
        """Saved work, put on the branch tip."""
        space = self.space
        if work is None:
            return Work(space.tip, space.tree_of(space.tip))
        if work.tree != space.tree and not all(
            space.git.ask("cat-file", "-t", name) for name in (work.tree, work.base)
        ):
            raise WorkLost
        if work.base != space.tip:
            tree, conflicts = merge(space.git, work.base, space.tip, work.tree)
            work = Work(space.tip, tree, tuple(dict.fromkeys((*work.conflicts, *conflicts))))
        if work.tree == space.tree:
            return work
        base = space.tree_of(space.tip)
        held = filter(space.is_held_back, space.git.changed(base, work.tree))
        if paths := [
            path for path in held if space.blobs.read(base, path) is None and space.blobs.read(space.tree, path) is None
        ]:
            space.say(f"Left out of the saved work, as files of yours now stand there: {listing(paths)}")
        return work.but(tree=overlay(space.git, work.tree, base, paths))

    def start_of(self, item: str) -> Work:
        """What an item starts from: the branch tip, with the files of its written check."""
        written = self.state.progress(item).written
        return self.on_tip(written.work if written else None)
