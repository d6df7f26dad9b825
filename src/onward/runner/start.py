"""Starting a run: every refusal comes before anything is changed or paid for."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from onward.agents import agent_for, installed, sandbox
from onward.core.events import Ended, Event, Passed, RunStarted, Stopped
from onward.core.state import State
from onward.core.steps import Call, Stop
from onward.core.turn import fold
from onward.plans import Plan
from onward.proof import detect_check
from onward.refusal import Refusal
from onward.runner import calls, checkout, loop, prompt, reading, recovery, words
from onward.runner.config import Rung, Settings
from onward.runner.notify import Notifier
from onward.runner.remote import Connect
from onward.runner.session import Listener, Session
from onward.runner.site import Site
from onward.runner.spaces import Spaces, editable_installs
from onward.store import flight, history, memory
from onward.store.journal import Journal
from onward.store.project import CONFIG, OWN, Project
from onward.store.status import scan

Functions = Mapping[str, Callable[..., Any]]


def require_agent(settings: Settings, env: Mapping[str, str]) -> None:
    if not settings.agent:
        found = installed(env)
        seen = (
            f"Found on PATH: {', '.join(found)}." if found else "None of claude, codex, gemini and opencode is on PATH."
        )
        choice = found[0] if found else "'any shell command'"
        raise Refusal(f"no agent is chosen. {seen} Choose with --agent {choice}, or with `agent` in {CONFIG}.")


def prepare_agent(project: Project, settings: Settings, rung: Rung) -> list[str]:
    """Refuse an agent that cannot work, or cannot be held to the budget; else what to tell the user of it."""
    agent, limits = agent_for(rung.agent), settings.limits
    if limits.max_cost is not None and not agent.reports_cost:
        raise Refusal(f"{agent.name} does not report its cost, so --max-cost could not stop it. Use --max-tokens.")
    if limits.max_tokens is not None and not agent.reports_tokens:
        raise Refusal(f"{agent.name} does not report its tokens, so --max-tokens could not stop it. Use --max-time.")
    if settings.cluster:  # the agent runs on the workers, which prepare it
        return []
    return agent.prepare(calls.request_for(settings, rung, "work", project.folder, project.private, project.git.env))


def require_runnable(view: reading.View, functions: Functions) -> list[str]:
    """What the user should know before the run."""
    project, settings, plan = view.project, view.settings, view.plan
    require_writable(plan, view.path)
    require_agent(settings, project.git.env)
    rungs = [rung for rung in (*settings.ladder, settings.reviewer) if rung and rung.agent not in functions]
    notes = list(dict.fromkeys(note for rung in rungs for note in prepare_agent(project, settings, rung)))
    state = view.state.but(run=view.state.run.but(policy=settings.policy(plan.check)))
    pending = state.having("pending")
    if settings.proof == "given" and (bare := [item for item in pending if not state.gate_checks(item)]):
        raise Refusal(
            f"{view.path}: {', '.join(bare[:5])} would have no check at all under --proof given. "
            "Give --check or --item-check, add a `check` to the item, or use --proof auto."
        )
    if settings.sandbox_checks and sandbox.confine(["true"], project.top) is None:
        raise Refusal("`sandbox_checks` is on, but no sandbox works here. Install bubblewrap, or turn it off.")
    context = prompt.Context(project, view.files, plan, view.path, (), (), ())
    for role in ("work", "check", "review"):
        if pending and view.files(project.own(f"prompts/{role}.md")):
            prompt.build(context, state, Call(pending[0], role, 1, 0))
    if pending and not state.run.policy.check and (found := detect_check(project.folder)):
        notes.append(f"No project check is set. This looks like one: --check '{found}'")
    if settings.jobs > 1 and len(pending) > 1 and not any(item.depends_on or item.after for item in plan.items):
        notes.append(f"The plan declares no dependencies, so its order is ignored: {settings.jobs} items start at once")
    if not settings.in_place and (names := editable_installs(project)):
        notes.append(
            f"Warning: {', '.join(names)} is an editable install of this checkout, so checks in a worktree may "
            "test this checkout instead. Have `setup` make an environment in each worktree."
        )
    return notes


def require_writable(plan: Plan, path: str) -> None:
    if not plan.writable:
        raise Refusal(
            f"{path} is an export of a database, so a tick in it would be lost. Run: onward plan --from {path}"
        )


def _enter_branch(site: Site, flags: Mapping[str, Any]) -> reading.View:
    """A branch that exists has its own plan and config. A new one is made later, once nothing can be refused."""
    project = site.project
    settings = reading.settings_in(project, reading.on_disk(project.top), flags)
    wanted = settings.branch
    if wanted and (wanted.startswith("-") or project.git.ask("check-ref-format", "--branch", wanted) != wanted):
        raise Refusal(f"{wanted!r} cannot be the name of a git branch. Give --branch a name like onward/tonight.")
    if not wanted and project.branch() is None:
        raise Refusal("HEAD is detached, so commits would be on no branch. Switch to one, or name one with --branch.")
    if wanted and wanted != project.branch() and project.tip(wanted):
        if checkout.checkout_of(project, wanted):
            raise Refusal(f"{wanted} is checked out in another worktree. Run Onward there, or name another branch.")
        if settings.in_place:
            checkout.require_clean(project, scan(project.git), None)
            project.git("switch", "--quiet", wanted)
            site.say(f"Switched to {wanted}")
    return reading.look(project, {**flags, "branch": wanted}, recall=False)


@contextmanager
def opened(
    site: Site, view: reading.View, command: str, listener: Listener | None, functions: Functions
) -> Iterator[Session]:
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
            events = journal.read(tip)
        flight.save(project.private / "last-run.json", flight.LastRun(view.path, branch, project.branch(), command))
        state = view.journaled if events is view.events else fold(events)
        session = Session(
            site,
            settings,
            branch,
            tip,
            view.path,
            view.plan,
            None,
            journal,
            state,
            spaces,
            history.signs(project.git),
            command,
        )
        session.functions, session.listeners = functions, [listener] if listener else []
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
    functions: Functions | None = None,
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
        notes = require_runnable(view, functions or {})
        notifier = Notifier(site, view.settings, command)
        with closing(notifier), opened(site, view, command, listener, functions or {}) as session:
            session.remote = remote
            for note in notes:
                say(note)
            session.listeners += [notifier.hear, lambda event, state: _write_state(session, event, state)]
            started(session)
            session.record(RunStarted(view.settings.policy(view.plan.check), session.state.last_event))
            loop.drive(session)
    return session


def _write_state(session: Session, event: Event, state: State) -> None:
    if isinstance(event, RunStarted | Passed | Ended | Stopped):
        stop: Stop | None = state.run.stopped
        lines = (
            words.hand_off(state, stop, session.command) if stop else [words.tally(state), f"Resume: {session.command}"]
        )
        file: Path = session.site.project.folder / OWN / "state.md"
        with suppress(OSError):  # only a convenience, and the agent may have removed its folder
            if file.with_name(".gitignore").exists():
                text = memory.fenced("\n".join(lines))
                file.write_text(f"# Where {session.path} stands on {session.branch}\n\n{text}\n", "utf-8", "replace")
