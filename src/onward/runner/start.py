"""Starting a run: every refusal comes before anything is changed or paid for."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from onward.core.events import Ended, Event, Passed, RunStarted, Stopped
from onward.core.state import State
from onward.core.turn import fold
from onward.refusal import Refusal
from onward.runner import checkout, loop, preflight, reading, recovery, words
from onward.runner.notify import Notifier
from onward.runner.remote import Connect
from onward.runner.session import Listener, Session
from onward.runner.site import Site
from onward.runner.spaces import Spaces
from onward.store import flight, memory
from onward.store.journal import Journal
from onward.store.project import OWN, Project
from onward.store.status import scan


def _enter_branch(site: Site, flags: Mapping[str, Any]) -> reading.View:
    """A branch that exists has its own plan and config. A new one is made later, once nothing can be refused."""
    project = site.project
    settings = reading.settings_in(project, reading.on_disk(project.top), flags)
    wanted = settings.branch
    if wanted and (wanted.startswith("-") or project.git.ask("check-ref-format", "--branch", wanted) != wanted):
        raise Refusal(f"{wanted!r} cannot be the name of a git branch. Give --branch a name like onward/tonight.")
    if not wanted and project.branch() is None:
        raise Refusal("HEAD is detached, so commits would be on no branch. Switch to one, or name one with --branch.")
    here = project.branch()
    follows_on = wanted and wanted != here and reading.is_merged(project, wanted)
    if wanted and wanted != here and project.tip(wanted):
        if checkout.checkout_of(project, wanted):
            raise Refusal(f"{wanted} is checked out in another worktree. Run Onward there, or name another branch.")
        if settings.in_place:
            checkout.require_clean(project, scan(project.git), None)
            project.git("switch", "--quiet", wanted)
            site.say(f"Switched to {wanted}")
    view = reading.look(project, {**flags, "branch": wanted}, recall=False)
    if follows_on and view.branch == wanted:
        Journal(project, here, view.path).hand_over(view.journal)
    return view


@contextmanager
def opened(site: Site, view: reading.View, command: str, listener: Listener | None = None) -> Iterator[Session]:
    """A session on the view's plan, with the user's inputs committed. The checkout is given back at the end."""
    project, settings = site.project, view.settings
    branch = settings.branch or view.branch or ""
    if not project.tip(branch) and branch != project.branch():
        if settings.in_place or view.tip is None or view.branch is None:
            checkout.require_clean(project, scan(project.git), view.path)
            project.git("switch", "--quiet", "--create", branch)
        else:
            project.git("branch", branch, checkout.commit_inputs(site, view.branch, view.path, must_be_clean=False)[0])
        site.say(f"Made the branch {branch}")
    spaces = Spaces(site, settings, branch, view.path)
    journal, events = view.journal, view.events
    try:
        if settings.in_place:
            tip = spaces.adopt().tip
        elif branch == project.branch():
            tip = checkout.commit_inputs(site, branch, view.path, must_be_clean=False)[0]
        else:
            tip = project.tip(branch) or ""
        if branch != view.branch:
            journal = Journal(project, branch, view.path)
            view.journal.hand_over(journal)
            events = journal.read(tip)
        overrode = bool(settings.plan) and (
            Path(settings.plan or "").is_absolute() or reading.plan_path(project, settings) != view.path
        )
        last = flight.LastRun(view.path, branch, project.branch(), command, overrode)
        flight.save(flight.last_run_file(project), last)
        state = view.journaled if events is view.events else fold(events)
        session = Session(site, settings, branch, tip, view.path, view.plan, journal, state, spaces, command)
        session.listeners += [listener] if listener else []
        with closing(journal):
            session.note_plan(view.files)
            loop.take_posted(session)
            yield session
    finally:
        spaces.release()


def run(
    project: Project,
    flags: Mapping[str, Any],
    say: Callable[[str], None],
    *,
    command: str = "onward run",
    listener: Listener | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    connect: Connect | None = None,
    started: Callable[[Session], None] = lambda session: None,
) -> Session:
    """Start or resume. The session's state says how the run stopped."""
    with recovery.holding(project, say) as site, ExitStack() as stack:
        checkout.require_ready(project)
        view = _enter_branch(site, flags)
        remote = None
        if view.settings.cluster:
            if not connect:
                raise Refusal("a cluster is driven from the command line: onward run --cluster ADDRESS")
            remote = stack.enter_context(closing(connect(site, view.settings)))
            remote.pull(view.settings.branch or view.branch or "")
            view = _enter_branch(site, flags)
        notes = preflight.require_runnable(view, functions or {})
        notifier = Notifier(site, view.settings, command)
        with closing(notifier), opened(site, view, command, listener) as session:
            session.remote, session.functions = remote, functions or {}
            for note in notes:
                say(note)
            session.listeners += [notifier.hear, lambda event, state: _write_state(session, event, state)]
            started(session)
            session.record(RunStarted(view.settings.policy(view.plan.check), session.state.last_event))
            loop.drive(session)
    return session


def _write_state(session: Session, event: Event, state: State) -> None:
    if isinstance(event, RunStarted | Passed | Ended | Stopped):
        stop = state.run.stopped
        lines = (
            words.hand_off(state, stop, session.command) if stop else [words.tally(state), f"Resume: {session.command}"]
        )
        file = session.site.project.folder / OWN / "state.md"
        with suppress(OSError):  # only a convenience, and the agent may have removed its folder
            if file.with_name(".gitignore").exists():
                text = memory.fenced("\n".join(lines))
                file.write_text(f"# Where {session.path} stands on {session.branch}\n\n{text}\n", "utf-8", "replace")
