"""An agent call in the cycle: lay out the workspace, build the prompt, run the agent, and take in what it did."""

import re
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onward.agents import agent_for
from onward.agents.base import Request
from onward.core import events
from onward.core.state import State
from onward.core.steps import Call
from onward.core.values import Failure, Reply, Role, Work, Written
from onward.errors import compact_error, redact_stream
from onward.proof import detect_check, sort_check_files
from onward.runner import checks, hooks, invoke, prompt
from onward.runner.config import Rung, Settings
from onward.runner.processes import Exit
from onward.runner.reading import on_disk
from onward.runner.session import Job
from onward.store import flight, history
from onward.store.flight import Finished
from onward.store.git import listing, scrubbed
from onward.store.project import OWN, REPORT, short_hash
from onward.store.shelf import LEFTOVERS, way_back
from onward.store.trees import overlay

RUN = f"{OWN}/run"  # ignored by git, and inside the workspace, where a sandboxed agent can reach it
_MARKER = re.compile(rb"^(<{7}|>{7}) ", re.M)


@dataclass(frozen=True)
class AgentCall:
    """What a Python function that stands for an agent is given. It may return a report, as a dict."""

    prompt: str
    item: str
    role: Role
    attempt: int
    workspace: Path


def request_for(
    settings: Settings,
    rung: Rung,
    role: Role,
    folder: Path,
    scratch: Path,
    env: Mapping[str, str],
    *commands: str,
    budget: float | None = None,
) -> Request:
    env = {
        **scrubbed(env),
        **history.AGENT_IDENTITY,
        "ONWARD_ROLE": role,
        "ONWARD_REPORT": str(folder / REPORT),
    }
    allow = (*commands, *settings.allow)
    return Request(role, folder, scratch, env, rung.model, settings.permissions, allow, rung.agent_args or (), budget)


def clear_run_folder(folder: Path) -> Path:
    shutil.rmtree(folder / RUN, ignore_errors=True)
    (folder / RUN).mkdir(parents=True, exist_ok=True)
    return folder / RUN


def _starting_point(job: Job, step: Call) -> Work:
    progress, start = job.state.progress(step.item), job.start_of(step.item)
    if step.role == "check" or not progress.work:
        return start
    work = job.on_tip(progress.work)
    if step.role == "review":
        return work
    # Frozen files come back, and a new check replaces the old.
    frozen = {*progress.discarded_files, *(progress.written.files if progress.written else ())} - set(start.conflicts)
    return work.but(tree=overlay(job.space.git, work.tree, start.tree, frozen))


def _write_prompt(job: Job, step: Call, start: Work, logs: Path) -> None:
    session, space, site = job.session, job.space, job.session.site
    run, extra = clear_run_folder(space.folder), {}
    failure = prompt.latest_failure(job.state, step)
    if failure and failure.log and (source := site.shelf.logs / failure.log).is_file():
        with (run / "failure.log").open("wb") as copy:
            copy.writelines(redact_stream(checks.chunks(source), site.secrets))
        extra["log"] = f"{RUN}/failure.log"
    if step.role == "review":
        diff = space.git.run("diff-tree", "-p", "--stat", "--no-ext-diff", start.base, start.tree).stdout
        (run / "work.diff").write_bytes(b"".join(redact_stream([diff], site.secrets)))
        extra["diff"] = diff[:20_000].decode(errors="replace")
    with session.lock:
        if session.subjects is None:
            session.subjects = space.git("log", "-5", "--format=%h %s", space.tip, "--").splitlines()
        pending, subjects = list(session.journal.pending), list(session.subjects)

    def files(path: str) -> bytes | None:
        return on_disk(space.root)(path) or on_disk(site.project.top)(path)

    context = prompt.Context(site.project, files, session.plan, session.path, pending, subjects, site.secrets)
    logs.parent.mkdir(parents=True, exist_ok=True)
    text = prompt.build(context, job.state, step, conflicts=start.conflicts, **extra)
    if f"{RUN}/notes.md" in text:
        (run / "notes.md").write_text(prompt.all_notes(context), encoding="utf-8", errors="replace")
    invoke.log_file(logs, "prompt").write_text(text, encoding="utf-8", errors="replace")


def _scratch(job: Job, step: Call) -> Path:
    """The same folder for as long as the same call is made again."""
    state: State = job.state
    progress = state.progress(step.item)
    key = (job.session.journal.wal, step.item, state.items[step.item].digest, step.role, progress.calls, progress.said)
    return job.session.site.shelf.logs / f"0-{short_hash(repr(key))}"


def allowed_commands(job: Job, step: Call) -> tuple[str, ...]:
    """What an agent with no sandbox may run: the checks; and to try a test that it writes, the project's runner."""
    runner = detect_check(job.space.folder) if step.role == "check" and not job.state.run.policy.check else None
    return (*job.state.gate_checks(step.item).values(), *([runner] if runner else []))


def _run_agent(job: Job, step: Call, rung: Rung, logs: Path) -> tuple[Reply, Exit, dict[str, Any]]:
    session, folder = job.session, job.space.folder
    env = {**session.site.env, "ONWARD_ITEM": step.item, "ONWARD_ATTEMPT": str(step.attempt)}
    if function := session.functions.get(rung.agent):
        text = invoke.log_file(logs, "prompt").read_text(encoding="utf-8")
        return _call_function(function, AgentCall(text, step.item, step.role, step.attempt, folder))
    if session.remote:
        return session.remote.call(job, step, rung, _scratch(job, step).name)
    commands = allowed_commands(job, step)
    request = request_for(
        session.settings, rung, step.role, folder, _scratch(job, step), env, *commands, budget=step.budget_usd
    )
    idle = job.state.run.policy.limits.idle_timeout
    reply, ended = invoke.invoke(
        session.site.processes, agent_for(rung.agent), request, logs, step.timeout, idle, job.activity
    )
    if not ended.cancelled and reply.outcome not in ("usage_limit", "passing_fault"):
        shutil.rmtree(request.scratch, ignore_errors=True)
    return reply, ended, invoke.read_report(folder / REPORT)


def _call_function(function: Callable[..., Any], given: AgentCall) -> tuple[Reply, Exit, dict[str, Any]]:
    began = time.monotonic()
    try:
        said, reply = function(given), Reply("finished")
    except Exception as error:
        said, reply = None, Reply("crashed", compact_error(error))
    ended = Exit(0, round(time.monotonic() - began, 3), None, False)
    return reply, ended, dict(said) if isinstance(said, Mapping) else {}


def _make_call(job: Job, step: Call, start: Work) -> tuple[Finished, bool]:
    """The workspace ends up with the agent's files. Also whether we cut it off."""
    session, space, site = job.session, job.space, job.session.site
    rung = (step.role == "review" and session.settings.reviewer) or session.settings.ladder[step.rung]
    space.load(start.tree)
    checks.set_up(job)
    logs = site.shelf.logs / job.name
    _write_prompt(job, step, start, logs)
    space.note(call=job.name, agent=rung.agent, finished=None)
    job.activity.action = ""
    reply, ended, raw = _run_agent(job, step, rung, logs)
    reply, report = invoke.with_report(reply, raw, site.secrets), invoke.report_of(raw, site.secrets)
    finished = Finished(step.role, reply, ended.seconds, report, invoke.command_of(raw))
    if not ended.cancelled:
        space.note(finished=finished)
    return finished, ended.cancelled


def _doubt_budget(job: Job, reply: Reply) -> None:
    """Whether a shell command reports what it spends is known only once it has run."""
    limits, usage = job.state.run.policy.limits, job.state.usage + reply.usage
    if reply.outcome == "finished" and not job.state.run.ended:
        if limits.max_cost is not None and usage.cost_usd is None:
            job.space.say("Warning: the agent reported no cost, so --max-cost cannot stop it. Use --max-time.")
        if limits.max_tokens is not None and not usage.tokens:
            job.space.say("Warning: the agent reported no tokens, so --max-tokens cannot stop it. Use --max-time.")


def call(job: Job, step: Call) -> events.Event:
    space, site, began = job.space, job.session.site, time.time()
    start = _starting_point(job, step)
    name, notices = job.state.progress(step.item).kept, list[str]()
    finished = flight.load(invoke.log_file(site.shelf.logs / name, "finished"), Finished) if name else None
    if finished and finished.role == step.role:
        kept, cut_off = job.on_tip(finished.work), False
        space.load(kept.tree)
        start = start.but(conflicts=(*start.conflicts, *kept.conflicts))
    else:
        with hooks.guarded(space, notices):
            finished, cut_off = _make_call(job, step, start)
    reply = finished.reply
    _doubt_budget(job, reply)
    found = space.capture(step.item, began)
    found.notices += notices
    found.problems += checks.remove_hidden_hooks(job, step.item, found.hidden)
    space.name_ignored_work(found)
    changed = space.tree != start.tree if space.tip == start.base else space.tree != job.on_tip(start).tree
    marked = tuple(path for path in start.conflicts if _MARKER.search(on_disk(space.root)(path) or b""))
    work = Work(space.tip, space.tree, marked)
    if cut_off:
        ref = site.shelf.save(step.item, work.tree, work.base, "interrupted") if changed else None
        return events.Cut(step.item, reply.usage, ref)

    event = events.Returned(step.item, step.role, reply, finished.seconds, None, changed, finished.report)
    event = event.but(log=job.state.progress(step.item).kept or job.name)
    if found.problems:
        text = "\n".join(found.problems)
        kinds = short_hash(text.partition(" ")[0])
        event = event.but(problem=Failure("the work cannot be committed", text, found.problems[0][:200], kinds))
    if step.role == "work":
        if reply.outcome in ("cut_short", "crashed"):
            found.notices.append(f"The agent did not finish: {reply.message[:200]}")
        event = event.but(work=work)
    elif step.role == "check":
        event = _take_check(job, event, finished.check, found.notices)
    elif changed:
        ref = site.shelf.save(LEFTOVERS, work.tree, work.base, "a reviewer's changes")
        found.notices.append(f"The reviewer changed files, which does not count. {way_back(ref)}")
    return event.but(notices=tuple(found.notices))


def _take_check(job: Job, event: events.Returned, command: str, notices: list[str]) -> events.Returned:
    """Keep the tests that the check's writer made, and none of its changes to the code under test."""
    space, shelf, base = job.space, job.session.site.shelf, job.space.tree_of(job.space.tip)
    ref = shelf.save(event.item, space.tree, space.tip, "a written check") if space.tree != base else None
    if not command:
        what = "no check was named"
        return event.but(problem=Failure(what, 'The report had no "check": the command that runs the test.', "", what))
    if any(secret in command for secret in job.session.site.secrets):
        what = "the check has the value of a secret variable in it"
        return event.but(problem=Failure(what, "It is committed, so name the variable, or rename the file.", "", what))
    changed = space.git.changed(base, space.tree)
    files = sort_check_files(changed, space.compare(base, space.tree), command=command, folder=space.lease.prefix)
    if files.weakened:
        what, names = "the check's writer changed existing tests", listing(files.weakened)
        return event.but(
            problem=Failure(what, f"Leave {names} alone, and put the new test in a new file.", names, what)
        )
    if files.dropped and ref:
        notices.append(f"Put back, as the work is not the check writer's: {listing(files.dropped)}. {way_back(ref)}")
    tree = overlay(space.git, space.tree, base, files.dropped)
    if tree != base:
        shelf.save(event.item, tree, space.tip, "a written check")
    old = job.state.progress(event.item).written
    frozen = tuple(sorted({*files.frozen, *(old.files if old else ())}))
    return event if event.problem else event.but(written=Written(command, frozen, Work(space.tip, tree)))
