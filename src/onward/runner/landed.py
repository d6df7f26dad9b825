"""Commands that change or test what has landed: `revert` and `verify`."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from onward.core.events import Reverted, RunStarted
from onward.core.state import State
from onward.core.values import Failure, is_runnable
from onward.plans import read_plan
from onward.refusal import Refusal
from onward.runner import checkout, checks, landing, loop, preflight, reading, recovery, start, words
from onward.runner.session import Job, Listener, Session
from onward.runner.spaces import Spaces, homes
from onward.runner.workspace import Workspace
from onward.store import history
from onward.store.flight import Activity, Lease
from onward.store.git import listing
from onward.store.memory import one_line
from onward.store.project import Project
from onward.store.shelf import Shelf
from onward.store.trees import merge, overlay

Say = Callable[[str], None]


def _view(project: Project, flags: Mapping[str, Any], say: Say) -> reading.View:
    checkout.require_ready(project)
    view = reading.look(project, flags)
    if view.branch is None:
        raise Refusal("HEAD is detached. Switch to the branch that has the work.")
    preflight.require_writable(view.plan, view.path)
    if elsewhere := view.branch != project.branch():
        say(f"This is about the branch {view.branch}, where the last run's work is")
    view.settings = view.settings.but(
        branch=view.branch, worktree=elsewhere or view.settings.worktree, jobs=1, cluster=None
    )
    if view.events:  # the last run's checks stand in for those that are not given
        last, given = view.state.run.policy, view.settings
        known = {key: getattr(last, key) for key in ("check", "item_check") if not getattr(given, key)}
        view.settings = given.but(
            **{key: command for key, command in known.items() if command and is_runnable(command)}
        )
    return view


def revert(project: Project, flags: Mapping[str, Any], item: str, say: Say) -> None:
    with recovery.holding(project, say) as site:
        view = _view(project, flags, say)
        if item not in (passed := view.state.having("passed")):
            raise Refusal(f"{item} is not an item that has passed. Those that have: {words.some(passed) or 'none'}.")
        with (
            start.opened(site, view, view.command) as session,
            session.workspace(item) as space,
        ):
            commits = history.commits_of(project.git, space.tip, item, view.path)
            commits = commits[: session.state.progress(item).reopenings + 1]
            tree = space.tree_of(space.tip)
            for commit in commits:
                tree = _without(session, space, tree, commit, item)
            landing.await_checkout(session, {view.path, *space.git.changed(space.tip, tree)})
            space.load(tree)
            message = f"Revert {one_line(item)}\n\n" + "".join(f"This reverts commit {commit}.\n" for commit in commits)
            landing.commit(session, space, Reverted(item, tuple(commits)), message, (item, False, None))
        undone = (
            "Its work is undone" if commits else "No commit of Onward's holds its work, so only its flag is cleared"
        )
        say(f"{item} is open again. {undone}. Redo it: {view.command}")
        if above := [key for key in passed if item in view.state.items[key].depends_on]:
            say(f"These depend on it: {words.some(above)}. See whether they still hold: onward verify")


def _without(session: Session, space: Workspace, tree: str, commit: str, item: str) -> str:
    git, path = space.git, session.path
    flags = [
        {entry.id for entry in read_plan(data, path).items if entry.flag == "done"} if data else set()
        for data in (git.read(f"{commit}^", path), git.read(commit, path))
    ]
    if others := flags[1] - flags[0] - {item}:
        raise Refusal(f"{commit[:8]} also holds {words.some(sorted(others))}. Undo {item} by hand, and clear its flag.")
    own = [name for name in git.changed(f"{commit}^", commit) if space.is_own(name)]
    merged, conflicts = merge(git, commit, tree, overlay(git, f"{commit}^", commit, own) if own else f"{commit}^")
    if conflicts:
        raise Refusal(
            f"later commits changed the same lines of {listing(conflicts)}, so nothing was reverted. "
            f"Revert those items first, or resolve it by hand: git revert {commit[:8]}"
        )
    return merged


def _name_unchecked(state: State, say: Say) -> None:
    if bare := [item for item in state.having("passed") if not state.checks(item)]:
        say(f"No check of their own to run (--item-check gives one): {words.some(bare)}")


def verify(project: Project, flags: Mapping[str, Any], say: Say, listener: Listener) -> Session:
    """Sweep now. Items whose checks are red reopen."""
    with recovery.holding(project, say) as site:
        view = _view(project, flags, say)
        with start.opened(site, view, view.command, listener) as session:
            policy = view.settings.policy(view.plan.check, verify=True)
            session.record(RunStarted(policy, session.state.last_event))
            _name_unchecked(session.state, say)
            loop.drive(session)
    return session


def verify_clean(project: Project, flags: Mapping[str, Any], say: Say) -> list[Failure]:
    """Sweep in a fresh clone, after `setup`. Nothing is recorded."""
    with recovery.holding(project, say) as site, tempfile.TemporaryDirectory(prefix="onward-") as name:
        view, root = _view(project, flags, say), Path(name).resolve() / project.top.name
        assert view.branch
        if view.tip is None:
            raise Refusal("nothing is committed yet, so there is nothing to clone.")
        project.git("clone", "--quiet", "--no-hardlinks", "--branch", view.branch, "--", str(project.top), str(root))
        clone = Project(root / project.prefix, site.env, lambda folder: folder == root / project.prefix)
        state = view.state.but(run=view.state.run.but(policy=view.settings.policy(view.plan.check)))
        spaces = Spaces(site, view.settings, view.branch, view.path)
        session = Session(
            site, view.settings, view.branch, view.tip, view.path, view.plan, view.journal, state, spaces, ""
        )
        lease = Lease(str(root), view.tip, view.branch, view.path, project.prefix)
        space = Workspace(clone, Shelf(clone), homes(clone) / "main", lease, lambda line: None)
        space.begin()
        job = Job(session, state, space, view.journal.maker, Activity(None, "", 0, 0))
        _name_unchecked(state, say)
        failures = [checks.recheck(job, item)[1] for item in state.having("passed")]
        if command := state.run.policy.check:
            result = checks.run_check(job, command, None, checks.NAMES["project"])
            failures.append(None if result.reading.no_tests else result.failure)
        space.close()
    return [failure for failure in failures if failure]
