"""Running checks: one command, the sweep, and the search for the commit that broke an item."""

import time
import traceback
from collections.abc import Iterator
from pathlib import Path

from onward.agents import sandbox
from onward.core import events, gate, steps
from onward.core.values import Failure, Result, Work
from onward.errors import digest, redact
from onward.proof import Trees, gutted, is_test_code, matches, read_run, restorations
from onward.refusal import Refusal
from onward.runner import words
from onward.runner.processes import Cancelled, Exit
from onward.runner.session import Job
from onward.store import history
from onward.store.git import listing
from onward.store.project import OWN, short_hash
from onward.store.shelf import way_back
from onward.store.status import scan
from onward.store.trees import overlay, with_files

NAMES = {"item": "the item's check", "written": "the written check", "project": "the project check"}


def chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(1 << 20), b"")


def _lines(path: Path) -> Iterator[str]:
    with path.open(errors="replace", encoding="utf-8") as file:
        yield from iter(lambda: file.readline(10_000), "")


def execute(job: Job, argv: list[str], env: dict[str, str], cwd: Path | None = None) -> tuple[Exit, Path]:
    site = job.session.site
    log = site.shelf.logs / f"{job.name}.{time.time_ns() % 10**12}.log"
    size = 0

    def poll() -> None:
        nonlocal size
        if size != (size := log.stat().st_size):
            job.activity.heard = time.time()

    timeout = job.state.run.policy.limits.check_timeout
    ended = site.processes.run(argv, cwd or job.space.folder, env, out=log, timeout=timeout, poll=poll)
    if ended.cancelled:
        raise Cancelled
    return ended, log


def failure_of(job: Job, what: str, command: str, ended: Exit, log: Path) -> Failure | None:
    """None for a success, whose log nobody needs."""
    if ended.code == 0 and not ended.why:
        log.unlink()
        return None
    found = digest(chunks(log), secrets=job.session.site.secrets)
    how = f"was ended: {ended.why}" if ended.why else f"exited {ended.code}"
    status = f"`{redact(command, job.session.site.secrets)[:200]}` {how}"
    text = "\n".join(filter(None, [found.text, status if ended.why or not found.text else ""]))
    headline = status if ended.why else found.headline or status
    return Failure(f"{what} failed", text, headline, short_hash(f"{command} {how} {found.fingerprint}"), log.name)


def run_check(job: Job, command: str, item: str | None, what: str) -> Result:
    """On the files as they are. The caller clears up after it."""
    site, settings = job.session.site, job.session.settings
    set_up(job)
    job.activity.action, job.activity.heard = redact(command, site.secrets), time.time()
    if function := job.session.functions.get(command):
        log, began = site.shelf.logs / f"{job.name}.{time.time_ns() % 10**12}.log", time.monotonic()
        try:
            said = "" if (got := function(item, job.space.folder)) is True or got is None else f"It returned {got!r}.\n"
        except Exception:
            said = traceback.format_exc()
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text(said, errors="replace")
        ended = Exit(int(bool(said)), round(time.monotonic() - began, 3), None, False)
    else:
        argv, env = ["sh", "-c", settings.commands.get(command, command)], {**site.env, "ONWARD_ITEM": item or ""}
        if settings.sandbox_checks:
            argv, env = sandbox.confine(argv, job.space.root) or argv, sandbox.without_keys(env)
        ended, log = execute(job, argv, env)
    reading = read_run(command, ended.code, _lines(log), job.space.folder)
    failure, known = failure_of(job, what, command, ended, log), job.state.run.baseline
    if failure and known and known.failure and known.command == command:  # with --allow-red, say first what is new
        new = [name for name in reading.failures if short_hash(name) not in known.reading.failures][:5]
        if new := [redact(name, site.secrets)[:120] for name in new]:
            failure = failure.but(headline=new[0], text=f"New: {'; '.join(new)}\n{failure.text}")
    reading = reading.but(failures=tuple(short_hash(name) for name in reading.failures))  # only ever compared
    reading = reading.but(broken=reading.broken and redact(reading.broken, site.secrets))
    return Result(command, ended.seconds, reading, failure, bool(ended.why))


def set_up(job: Job) -> None:
    """Run `setup` if it is due. What it makes is left alone from then on."""
    space, command = job.space, job.session.settings.setup
    if not command or space.set_up:
        return
    job.activity.action = "setup"
    failure = failure_of(job, "`setup`", command, *execute(job, ["sh", "-c", command], dict(job.session.site.env)))
    space.ignored.keep([path for path in scan(space.git).new if path not in space.user_files])
    space.settle()
    space.set_up = True
    if failure and space.tree == space.tree_of(space.tip):
        raise Refusal(f"{failure.what}. Mend it in onward.toml.\n{failure.text}")
    if failure:  # the work broke it, which the checks will show
        space.say(failure.line)


def baseline(job: Job, _: steps.Baseline) -> events.Event:
    job.space.load(job.on_tip(None).tree)
    result = run_check(job, job.state.run.policy.check or "", None, NAMES["project"])
    job.space.settle(for_project=True)
    if result.failure and result.reading.no_tests and _has_tests(job):  # so the command is wrong, or misses them
        result = result.but(reading=result.reading.but(no_tests=False))
    return events.Checked(None, result)


def _has_tests(job: Job) -> bool:
    """Besides the checks of single items, which need not be a part of the suite."""
    state, prefix = job.state, job.space.lease.prefix
    written = {path for item in state.items if (check := state.written(item)) for path in check.files}
    own = " ".join(command for item in state.items for command in state.checks(item).values())
    listed = job.space.compare(job.space.tip, job.space.tip).paths()
    paths = (path.removeprefix(prefix) for path in listed if path.startswith(prefix) and path not in written)
    return any(is_test_code(path) and path not in own for path in paths)


def _restorations(job: Job, item: str, changed: list[str], trees: Trees) -> dict[str, bytes | None]:
    state, settings = job.state, job.session.settings
    held = [key for key, entry in state.items.items() if entry.flag == "done" or key == item]
    commands = [*state.gate_checks(item).values(), *(command for key in held for command in state.checks(key).values())]
    return restorations(
        changed,
        trees,
        commands=list(dict.fromkeys(commands)),
        protect=settings.protect,
        may_edit=(*settings.may_edit, *state.items[item].may_edit),
        frozen=[path for key in held if (written := state.written(key)) for path in written.files],
        folder=job.space.lease.prefix,
    )


def _protected(job: Job, item: str, work: Work) -> tuple[str, list[str], dict[str, bytes | None]]:
    """The tree that the work is compared with, what it changes, and what must be put back to undo protected changes."""
    start = job.start_of(item)
    changed = job.space.git.changed(start.tree, work.tree)
    guarded = [path for path in changed if path not in start.conflicts]
    return start.tree, changed, _restorations(job, item, guarded, job.space.compare(start.tree, work.tree))


def remove_hidden_hooks(job: Job, item: str, hidden: list[str]) -> list[str]:
    """A runner's hook or config that git ignores would sway the checks, and be in no commit. Says what was moved."""
    space = job.space
    small = [path for path in hidden if (space.root / path).is_file() and (space.root / path).stat().st_size < 1 << 20]
    if not small:
        return []
    trees = space.compare(space.tip, space.tree, {path: (space.root / path).read_bytes() for path in small})
    hooks = [
        path
        for path in _restorations(job, item, small, trees)
        if path in small and path.rpartition("/")[2][:4] != ".env"
    ]
    space.ignored.forget(hooks)
    said = "would sway the checks, and git ignores it, so they would be green only here"
    return [f"{listing([path])} {said}. Moved to {space.shelf.move(space.root, path)}" for path in hooks]


def stage(job: Job, step: steps.Stage) -> events.Event:
    progress = job.state.progress(step.item)
    if progress.work is None:
        return events.Lost(step.item)
    work = job.on_tip(progress.work)
    if step.restore:
        ref = job.space.shelf.save(step.item, work.tree, work.base, "before its tests were put back")
        work = work.but(tree=overlay(job.space.git, work.tree, job.start_of(step.item).tree, step.restore))
        job.space.say(
            f"Put back, as the work weakened them and has no need to: {listing(step.restore)}. {way_back(ref)}"
        )
    start, changed, put_back = _protected(job, step.item, work)
    frozen = written.files if (written := job.state.written(step.item)) else ()
    trees = job.space.compare(start, work.tree)
    weakened = tuple(
        path for path in put_back if gutted(trees, path, frozen=path in frozen) and listing([path]) == path
    )
    free = (*job.session.settings.may_edit, *job.state.items[step.item].may_edit)
    waived = any(matches(path, free, job.space.lease.prefix) for path in changed)
    if progress.written and start != job.space.tree_of(work.base):
        changed = list(set(job.space.git.changed(work.base, work.tree)) - set(progress.written.files))
    return events.Staged(step.item, work, bool(changed), tuple(listing([path]) for path in put_back), waived, weakened)


def load_for(job: Job, item: str | None, on: steps.On) -> bool:
    """False if the branch has moved since the work was staged."""
    work = job.state.progress(item).work if item else None
    if item is None or on == "base":
        job.space.load((job.start_of(item) if item else job.on_tip(None)).tree)
    elif work is None or work.base != job.space.tip:
        return False
    elif on == "bare":
        start, _, put_back = _protected(job, item, work)
        job.space.load(with_files(job.space.git, work.tree, put_back, start))
    else:
        job.space.load(work.tree)
    return True


def check(job: Job, step: steps.Check) -> events.Event:
    if not load_for(job, step.item, step.on):
        return events.Outdated(step.item)
    result = run_check(job, job.state.gate_checks(step.item)[step.which], step.item, NAMES[step.which])
    rewrote = job.space.settle(keep_edits=step.on == "work", for_project=step.which == "project")
    checked = events.Checked(step.item, result, Work(job.space.tip, job.space.tree) if rewrote else None)
    if step.which == "project" and result.failure and f"{OWN}/" in result.failure.text:
        _require_own_files_pass(job, result.command)
    return checked


def _require_own_files_pass(job: Job, command: str) -> None:
    """They join a commit after its checks, so a formatter that minds them would fail the next item for it."""
    if (known := job.state.run.baseline) and known.green:
        load_for(job, None, "base")
        failure = run_check(job, command, None, NAMES["project"]).failure
        job.space.settle(for_project=True)
        if failure:
            raise Refusal(f"the project check fails without the work too:\n{failure.text}\n{words.OWN_FILES}")


def recheck(job: Job, item: str) -> tuple[float, Failure | None]:
    """An earlier item's own checks."""
    seconds = 0.0
    for command in job.state.checks(item).values():
        result = run_check(job, command, item, f"the check of {item}")
        seconds += result.seconds
        if not gate.holds(job.state, item, result):
            gap = f"`{command}` exits 0, but runs no test"
            return seconds, result.failure or Failure(f"the check of {item} failed", gap, gap, short_hash(gap))
    return round(seconds, 3), None


def sweep(job: Job, step: steps.Sweep) -> events.Event:
    """A red check is run again; if it was red with new work, also without it."""
    if not load_for(job, step.item, step.on):
        return events.Outdated(step.item or "")
    green, red, broke = {}, {}, None
    for item in step.ids:
        job.activity.doing = f"sweeping {item}"
        seconds, failure = recheck(job, item)
        if failure:
            job.space.settle()
            seconds, failure = recheck(job, item)
        if not failure:
            green[item] = seconds
            continue
        job.space.settle()
        if step.item is None:
            red[item] = failure
            continue
        load_for(job, None, "base")
        if on_base := recheck(job, item)[1]:
            red[item] = on_base
        else:
            broke = failure.but(what=f"the work breaks {item}, which had passed")
        break
    job.space.settle()
    return events.Swept(step.item, green, red, broke)


def culprit(job: Job, item: str) -> str | None:
    """The first commit since the item landed on which its check is red, found by halving."""
    git, tip = job.space.git, job.space.tip
    landed = history.commits_of(git, tip, item, job.session.path)
    commits = git("rev-list", "--first-parent", "--reverse", f"{landed[0]}..{tip}").split() if landed else []
    if not commits:
        return None
    commits.insert(0, landed[0])
    good, bad = -1, len(commits) - 1
    while bad - good > 1:
        middle = (good + bad) // 2
        job.space.load(job.space.tree_of(commits[middle]))
        good, bad = (good, middle) if recheck(job, item)[1] else (middle, bad)
        job.space.settle()
    return git("log", "-1", "--format=%h (%s)", commits[bad], "--") if bad else None
