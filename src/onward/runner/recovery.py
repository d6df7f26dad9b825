"""Taking the checkout, and first clearing up after a run that died in it. A crash here is recovered the same way."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from onward.agents import placeholders
from onward.core.events import FORMAT, Cut
from onward.core.values import Work
from onward.errors import find_secrets
from onward.refusal import Refusal
from onward.runner import checkout, head, invoke, reaper, spaces
from onward.runner.processes import Cancelled, Processes
from onward.runner.site import Site
from onward.runner.untracked import UserFiles
from onward.runner.workspace import Workspace
from onward.store import flight, gitlocks, history
from onward.store.flight import Lease
from onward.store.git import Git, listing
from onward.store.journal import Journal
from onward.store.project import REPORT, Project
from onward.store.shelf import LEFTOVERS, Shelf, way_back
from onward.store.status import OPERATIONS, scan
from onward.store.trees import overlay

GRACE = 30  # seconds after a dead run's last heartbeat, from which changes are a person's
BEAT = 1


@contextmanager
def holding(project: Project, say: Callable[[str], None]) -> Iterator[Site]:
    project.git.require_version()
    with flight.locked(project), ExitStack() as stack:
        tag, env = secrets.token_hex(8), project.git.env
        processes = Processes(tag, flight.heartbeat_file(project))
        stack.callback(processes.close)
        project.git = Git(project.top, reaper.tagged(env, tag))
        site = Site(project, processes, Shelf(project), {**project.git.env, **history.CHILD}, find_secrets(env), say)
        stack.enter_context(_signals(site))
        spared = _end_the_dead_run(site)
        died = round(flight.last_beat(project), 3)
        flight.take_off(project, tag)
        stack.callback(_touch_down, project)
        stack.enter_context(_heartbeat(site))
        _clear_up(site, spared, died)
        try:
            yield site
        except Cancelled:  # outside the loop, which has its own way to stop
            raise SystemExit(128 + (site.signal or signal.SIGINT)) from None


def _touch_down(project: Project) -> None:
    if not any(spaces.homes(project).glob("*/lease.jsonl")) and not (project.private / "advance.json").exists():
        flight.touch_down(project)


@contextmanager
def _signals(site: Site) -> Iterator[None]:
    def handle(number: int, _: object) -> None:
        site.signal = site.signal or number
        site.processes.cancelled = True

    numbers = [signal.SIGINT, signal.SIGTERM] if threading.current_thread() is threading.main_thread() else []
    if numbers and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _heartbeat(site: Site) -> Iterator[None]:
    stop = threading.Event()

    def beat() -> None:
        while not stop.wait(BEAT):
            with suppress(OSError):
                flight.beat(site.project, list(site.activities.values()))

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _end_the_dead_run(site: Site) -> set[str]:
    """End its survivors and remove their locks. Returns the files that a person has changed since it died."""
    project = site.project
    if not (dead := flight.read_flight(project)):
        return set()
    # If it is alive though we have the lock, this is a copy of its checkout.
    if not dead.alive() and reaper.end(dead.tag):
        flight.beat(project, [])
    horizon = flight.last_beat(project) + GRACE
    for lock in gitlocks.clear_ours(project, dead.started, horizon):
        site.say(f"Removed {lock}, which the run that died had left")
    if not any(spaces.homes(project).glob("*/lease.jsonl")):
        spaces.remove_worktrees(project)

    def late(path: Path) -> bool:
        while not os.path.lexists(path):  # a removal shows in the folder's time
            path = path.parent
        return max(path.lstat().st_mtime, path.lstat().st_ctime) > horizon

    home = spaces.homes(project) / spaces.MAIN
    lease = flight.read_lease(home)
    if not lease and not (project.private / "advance.json").exists():
        return set()
    if any((project.git_dir / marker).exists() and late(project.git_dir / marker) for marker in OPERATIONS):
        checkout.require_ready(project)
    touched = [
        path for path in UserFiles(project.top, home, site.shelf).disturbed() if os.path.lexists(project.top / path)
    ]
    with suppress(Refusal):  # a torn index shows nothing
        status = scan(project.git, write_index=False)
        touched += [*status.dirty, *status.new]
    spared = {path for path in touched if late(project.top / path)}
    if lease and spared:  # written down, because our own heartbeat is about to move the horizon
        space = Workspace(project, site.shelf, home, lease, site.say)
        space.note(spared=tuple({*lease.spared, *map(os.fsencode, spared)}))
    return spared


def _clear_up(site: Site, spared: set[str], died: float) -> None:
    project = site.project
    checkout.finish_advance(site, spared)
    for home in sorted(spaces.homes(project).glob("*")):
        lease = flight.read_lease(home)
        if lease and lease.in_place:
            _recover(site, home, lease.but(root=str(project.top)), died)
        elif lease:
            _recover_worktree(site, home, lease, died)
        shutil.rmtree(home, ignore_errors=True)
    spaces.remove_worktrees(project)


def _recover_worktree(site: Site, home: Path, lease: Lease, died: float) -> None:
    project, root = site.project, Path(lease.root)
    admin, link = project.common_dir / "worktrees" / root.name, root / ".git"
    owner = Path(os.fsdecode(link.read_bytes()).removeprefix("gitdir: ").rstrip("\n")) if link.is_file() else admin
    if owner.exists() and owner.resolve() != admin.resolve():
        return  # this repository is a copy, and the worktree is the original's
    for line in head.purge(site.shelf, lease.branch, lease.tip) if lease.branch != project.branch() else ():
        site.say(line)
    if root.is_dir() and (at := project.git.resolve(f"worktrees/{root.name}/HEAD")):
        landed = project.git.is_ancestor(at, f"refs/heads/{lease.branch}") and project.git.is_ancestor(lease.tip, at)
        _recover(site, home, lease.but(tip=at) if landed else lease, died)
    elif root.is_dir():
        site.say(f"Git has lost track of a worktree. Its files are moved to {site.shelf.move(root.parent, root.name)}")
    for folder in (root, admin):
        shutil.rmtree(folder, ignore_errors=True)


def _recover(site: Site, home: Path, lease: Lease, died: float) -> None:
    project, name = site.project, lease.item or LEFTOVERS
    journal = Journal(project, lease.branch, lease.plan)
    if lease.in_place and project.branch() != lease.branch and not history.moved_by_agent(project.git, "HEAD"):
        lease = _follow_person(site, lease)
    space = Workspace(project, site.shelf, home, lease, site.say)
    space.mend_fittings()
    space.begin(space.real.resolve("HEAD"))
    placeholders.clear(space.folder, project.common_dir)
    found = space.absorb()
    space.reset_real_index()
    for line in (*found.notices, *found.problems):
        site.say(line)
    clean = overlay(space.git, space.tree_of(space.tip), space.tree, space.spared)
    ref = None
    if paths := space.git.changed(clean, space.tree):
        ref = site.shelf.save(name, space.tree, space.tip, "the run died")
        site.say(f"The last run died. Set aside: {listing(paths)}. {way_back(ref)}")
    if lease.item and lease.call:  # the core heeds this only if that call was still in flight
        logs = site.shelf.logs / lease.call
        if lease.finished:
            work = Work(space.tip, overlay(space.git, space.tree, space.tip, found.disturbed))
            flight.save(invoke.log_file(logs, "finished"), lease.finished.but(work=work))
            cut = Cut(lease.item, kept=True)
        else:
            usage = invoke.usage_in_logs(lease.agent or "", logs, space.folder / REPORT)
            cut = Cut(lease.item, usage, ref)
        journal.post(cut.but(call=lease.call, v=FORMAT, id=f"{lease.call}.cut", at=died))
        space.note(call=None, finished=None)
    space.switch(clean)
    for line in space.user_files.restore(found.disturbed):
        site.say(line)
    space.close()


def _follow_person(site: Site, lease: Lease) -> Lease:
    """A person has gone to another branch. Leave them there, and take the agent's commits off ours from afar."""
    git = site.project.git
    for line in head.purge(site.shelf, lease.branch, lease.tip):
        site.say(line)
    tip = lease.tip if git.is_ancestor(lease.tip, "HEAD") and site.project.branch() else git.resolve("HEAD")
    return lease.but(branch=site.project.branch() or "", tip=tip or lease.tip)
