"""The one way onto the branch: hooks, then a commit of the very tree that was checked, with the journal in it."""

import time
from collections import defaultdict
from collections.abc import Collection

from onward.core import events, steps
from onward.core.values import Failure, Work, Written
from onward.errors import redact
from onward.plans import Plan, read_plan
from onward.refusal import Refusal
from onward.runner import checkout, checks, hooks
from onward.runner.processes import Cancelled
from onward.runner.reading import on_disk
from onward.runner.session import Job, Session
from onward.runner.untracked import collide
from onward.runner.workspace import Workspace
from onward.store import gitlocks, history, memory
from onward.store.git import GitError
from onward.store.memory import one_line, text_of


class Obstructed(Refusal):
    """A person's uncommitted changes are in the way."""


class Moved(Refusal):
    """Someone else moved the branch first."""


def _records(session: Session, space: Workspace, closing: events.Event) -> dict[str, bytes]:
    """The journal and the memory files, with the pending events appended."""
    own, read = session.site.project.own, on_disk(space.root)
    journal, lines = session.journal.addition(space.root, closing)
    before = read(journal)
    files = {journal: before.rstrip(b"\n") + b"\n" + lines if before else lines}
    rows = defaultdict(list)
    for name, text in memory.entries((*session.journal.pending, closing)):
        rows[name].append(redact(text, session.site.secrets))
    for name in memory.HEADS:
        if rows[name] or not (space.root / own(name)).exists():
            old = text_of(read(own(name)) or b"")
            files[own(name)] = (old + memory.addition(name, old, rows[name])).encode(errors="replace")
    if read(own(".gitattributes")) is None:
        files[own(".gitattributes")] = memory.ATTRIBUTES.encode()
    return files


def _flagged(
    session: Session, space: Workspace, item: str, done: bool, written: Written | None
) -> tuple[Plan, dict[str, bytes]]:
    """The plan with one flag changed, and the files that say so. It is read from disk, for its line ends there."""
    read, path, field = on_disk(space.root), session.path, session.settings.checks_from
    found = read(path) or b""
    plan = session.plan if found == session.plan_bytes else read_plan(found, path, checks_from=field)
    files = {path: plan.mark(item, done)}
    if written or session.state.items[item].written:
        name = session.site.project.own("checks.json")
        files[name] = memory.write_check(read(name), name, path, item, written)
    return read_plan(files[path], path, checks_from=field), files


def commit(
    session: Session,
    space: Workspace,
    closing: events.Event,
    message: str,
    flag: tuple[str, bool, Written | None] | None = None,
) -> None:
    """Commit the workspace's tree. `flag` is an item, whether it is done, and its written check."""
    site, read = session.site, on_disk(space.root)
    with session.lock:
        closing, plan, data, old = session.journal.stamp(closing), session.plan, session.plan_bytes, space.tip
        session.journal.sync()
        files = _records(session, space, closing)
        if flag:
            plan, changed = _flagged(session, space, *flag)
            files, data = {**files, **changed}, changed[session.path]
        for path, content in files.items():
            (space.root / path).parent.mkdir(parents=True, exist_ok=True)
            (space.root / path).write_bytes(content)
        space.add(files)
        new = history.commit_tree(space.git, space.tree, old, message, session.sign)
        why = f"onward: {message.splitlines()[0]}"
        if session.remote and not session.remote.push(session.branch, new):
            session.remote.pull(session.branch)
            raise Moved("the remote's branch moved while Onward was committing. Run again.")
        try:
            if not space.lease.in_place:
                checkout.advance(site, session.branch, old, new, why)
            space.advance(new, why)
        except GitError:
            if site.project.tip(session.branch) not in (old, new):
                raise Moved("the branch moved while Onward was committing. Run again.") from None
            raise
        session.tip, session.plan, session.plan_bytes = new, plan, data
        session.subjects = session.subjects and [f"{new[:7]} {message.splitlines()[0]}", *session.subjects[:4]]
        session.journal.committed(closing, new)
        session.fold(closing)
        session.note_plan(read)


def await_checkout(session: Session, paths: Collection[str], patience: float = gitlocks.PATIENCE) -> None:
    """With worktrees: wait until the user's own uncommitted changes are out of a landing's way."""
    if session.settings.in_place:
        return
    project, deadline, said = session.site.project, time.time() + patience, None
    appended = {project.own(name) for name in (*memory.HEADS, "checks.json", ".gitattributes")}

    def touched(path: str) -> bool:
        if path.endswith("/") and not path.startswith(project.own()):  # an ignored folder
            return any(other.startswith(path) and (project.top / other).exists() for other in paths)
        return path in appended or path.startswith(project.own("journal/")) or any(collide(path, p) for p in paths)

    while True:
        with session.lock:  # not while another of our commits is half way into the checkout
            reason = checkout.obstacle(project, session.branch, touched)
        if not reason:
            return
        if time.time() >= deadline:
            raise Obstructed(reason)
        if reason != said:
            session.site.say(f"Waiting to land: {(said := reason)}")
        time.sleep(0.5)
        if session.site.processes.cancelled:
            raise Cancelled


def _message(job: Job, step: steps.Land, summary: str, attempt: int) -> str:
    session = job.session
    title = one_line(job.state.items[step.item].title, 72)
    head = session.settings.commit_message.format(id=one_line(step.item), title=title, summary=summary).strip()
    body = summary if "{summary}" not in session.settings.commit_message else ""
    trailers = (
        f"{history.trailers(step.item, session.path)}\nOnward-Attempt: {attempt}\nOnward-Proof: {step.evidence.level}"
    )
    message = redact("\n\n".join(filter(None, (head, body, trailers))), session.site.secrets) + "\n"
    if not any(hooks.path_of(job.space, name) for name in ("prepare-commit-msg", "commit-msg")):
        return message
    file, checked = job.space.home / "COMMIT_EDITMSG", job.space.tree
    file.write_text(message, "utf-8", "replace")
    if failure := hooks.run(job, "prepare-commit-msg", str(file), "message") or hooks.run(job, "commit-msg", str(file)):
        raise Refusal(
            f"{failure.what} on the message {head!r}:\n{failure.text}\n"
            'Set `commit_message` in onward.toml to a form that it takes, such as "feat: {title}".'
        )
    job.space.reread_index()
    job.space.settle()
    job.space.load(checked)  # as with `git commit`, what these hooks stage is not committed
    message = file.read_text("utf-8", "replace")
    return message if history.trailers(step.item, session.path) in message else f"{message.rstrip()}\n\n{trailers}"


def land(job: Job, step: steps.Land) -> events.Event | None:
    session, space, progress = job.session, job.space, job.state.progress(step.item)
    if not checks.load_for(job, step.item, "work"):
        return events.Outdated(step.item)
    base, checked = space.tip, space.tree
    if hooks.path_of(space, "pre-commit"):
        failure = hooks.run(job, "pre-commit")
        space.reread_index()  # the hook may have staged its changes
        if space.settle(keep_edits=True) or space.tree != checked:
            said = "The pre-commit hook changes the files each time that it runs."
            failure = failure or Failure("the pre-commit hook does not settle", said, said, "unsettled")
            return events.Refused(step.item, failure, Work(space.tip, space.tree))
        if failure:
            return events.Refused(step.item, failure)
    summary = progress.cycle.report.summary if progress.cycle and progress.cycle.report else ""
    message = _message(job, step, summary, progress.attempts)
    if not space.lease.in_place:
        await_checkout(session, {session.path, *space.git.changed(base, checked)}, step.patience)
    passed = events.Passed(step.item, step.evidence, progress.attempts, summary)
    with session.lock:
        if space.tip != base or (not space.lease.in_place and session.reread() != base):
            return events.Outdated(step.item)
        try:
            commit(session, space, passed, message, (step.item, True, job.state.written(step.item)))
        except Moved:
            space.settle()
            session.reread()
            return events.Outdated(step.item)
    return None


def after_landing(job: Job) -> None:
    if hooks.path_of(job.space, "post-commit"):
        hooks.run(job, "post-commit")  # as in git, its exit code changes nothing
        job.space.settle()


def reopen(job: Job, step: steps.Reopen) -> None:
    session, failure = job.session, job.state.run.red[step.item]
    if broke_it := checks.culprit(job, step.item):
        failure = failure.but(what=f"it had passed, but commit {one_line(broke_it, 120)} broke its check")
    elif not job.state.progress(step.item).evidence:
        failure = failure.but(what="it was ticked in the plan, but its check fails")
    await_checkout(session, {session.path})
    job.space.load(job.on_tip(None).tree)
    closing = events.Reopened(step.item, failure, step.blocked)
    message = f"Reopen {one_line(step.item)}: its check is red"
    commit(session, job.space, closing, message, (step.item, False, job.state.written(step.item)))


def commit_records(session: Session, closing: events.Event) -> None:
    """A commit of the journal and the memory files alone. Hooks do not run."""
    await_checkout(session, ())
    with session.workspace(None) as space:
        space.settle()
        if space.tree != space.tree_of(space.tip) and space.lease.item:
            session.site.shelf.save(space.lease.item, space.tree, space.tip, "the run stopped")
        session.reread(space.tip if space.lease.in_place else None)
        space.load(space.tree_of(space.tip))
        commit(session, space, closing, "Record Onward's progress")
