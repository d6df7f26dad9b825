"""The run's side of a cluster: keep the branch level with the remote's, and have workers make the calls."""

import asyncio
import hashlib
import secrets
from pathlib import Path
from typing import Any

import msgspec

from onward.cluster.dispatch import Dispatch, OutOfTouch, withdraw
from onward.cluster.exchange import CALLS, Exchange
from onward.cluster.messages import Answer, Order
from onward.cluster.server import reach
from onward.cluster.workflow import Ticket
from onward.core.steps import Call
from onward.core.values import Reply
from onward.refusal import Refusal
from onward.runner import checkout, invoke
from onward.runner.calls import RUN, allowed_commands
from onward.runner.config import Rung, Settings, limit
from onward.runner.processes import Cancelled, Exit
from onward.runner.session import Job, Session
from onward.runner.site import Site
from onward.store import flight, git
from onward.store.git import listing
from onward.store.project import slug
from onward.store.trees import overlay

HEARTBEAT_TIMEOUT = "ONWARD_HEARTBEAT_TIMEOUT"


def _clone_id(site: Site) -> str:
    """Keeps this clone's refs apart from those of other runs on the same remote."""
    file = site.project.private / "cluster-id.json"
    if not (found := flight.load(file, str)):
        flight.save(file, found := secrets.token_hex(8))
    return found


def _heartbeat_timeout(site: Site) -> float:
    try:
        return max(2, limit("idle_timeout", site.env.get(HEARTBEAT_TIMEOUT) or "30s"))
    except Refusal:
        raise Refusal(f"{HEARTBEAT_TIMEOUT} is not a duration above 0. Write it like 30s or 2m.") from None


class Coordinator:
    def __init__(self, site: Site, settings: Settings) -> None:
        self._site, self._heartbeat_timeout = site, _heartbeat_timeout(site)
        self._exchange = Exchange(site, settings.remote)
        self._client = asyncio.run(reach(site, settings))
        self._refs = f"{CALLS}/{_clone_id(site)}/"
        self._session: Session | None = None

    def pull(self, branch: str) -> None:
        project, remote = self._site.project, self._exchange.remote
        theirs, ours = self._exchange.fetch(f"refs/heads/{branch}"), project.tip(branch)
        if not theirs or (ours and project.git.is_ancestor(theirs, ours)):
            return
        if not ours and branch != project.branch():
            project.git("branch", branch, theirs)
        elif ours and project.git.is_ancestor(ours, theirs):
            checkout.advance(self._site, branch, ours, theirs, f"onward: follow {remote}")
        else:
            raise Refusal(
                f"{branch} and {remote}/{branch} have diverged, and the remote says what is done. "
                f"On {branch}, run `git pull --rebase {remote} {branch}`, then run again."
            )
        self._site.say(f"Brought {branch} up to {remote}/{branch}")

    def push(self, branch: str, commit: str) -> bool:
        return self._exchange.extend(f"refs/heads/{branch}", commit)

    def call(self, job: Job, step: Call, rung: Rung, key: str) -> tuple[Reply, Exit, dict[str, Any]]:
        self._session = job.session
        ref, order = self._refs + slug(step.item), self._order(job, step, rung, key)
        head = self._exchange.fetch(ref)
        found = self._exchange.read(head) if head else None
        if head and found and found.key == order.key and not self._spent(head).exists():
            self._site.say(f"{step.item} takes up the call that the last run began")
        else:
            if head and isinstance(found, Order):
                asyncio.run(withdraw(self._client, head))
            head, found = self._post(job, ref, head, order), order
        head, answer = (head, found) if isinstance(found, Answer) else self._await(job, ref, head, found)
        self._load(job, answer, head)
        if not answer.ended.cancelled:  # from here on, recovery keeps the call, and the remote need not
            report, seconds = invoke.report_of(answer.report, ()), answer.ended.seconds
            job.space.note(finished=flight.Finished(step.role, answer.reply, seconds, report, answer.report["check"]))
        self._spent(head).touch()
        return answer.reply, answer.ended, answer.report

    def _order(self, job: Job, step: Call, rung: Rung, key: str) -> Order:
        """Its key leaves out the files and the prompt, which change whenever another item lands."""
        given, lease = job.session.settings, job.space.lease
        settings = Settings(permissions=given.permissions, allow=given.allow, setup=given.setup, copy=given.copy)
        key = hashlib.sha256(msgspec.json.encode((key, step.role, rung, settings, given.queue))).hexdigest()[:16]
        settings = settings.but(worktree=True, limits=given.limits)
        commands = allowed_commands(job, step)
        return Order(key, job.name, lease.tip, step, rung, commands, settings, lease.plan, lease.prefix)

    def _post(self, job: Job, ref: str, old: str | None, order: Order) -> str:
        files = {path.name: path.read_bytes() for path in (job.space.folder / RUN).iterdir()}
        files["prompt"] = invoke.log_file(self._site.shelf.logs / job.name, "prompt").read_bytes()
        commit = self._exchange.write_order(order, job.space.tree, files)
        # A worker may just have answered the old order; that can happen only once.
        if not self._exchange.replace(ref, old, commit) and not self._exchange.replace(
            ref, self._exchange.heads(ref).get(ref), commit
        ):
            raise Refusal(f"someone else keeps moving {ref}. If a copy of this clone is running, stop it.")
        return commit

    def _await(self, job: Job, ref: str, commit: str, order: Order) -> tuple[str, Answer]:
        timeout = order.step.timeout + order.settings.limits.check_timeout + 2 * git.TIMEOUT  # `setup`, fetch and push
        stop: Exception = Refusal(f"{ref} was changed on the remote while a worker had its call. Run again.")
        try:
            asyncio.run(Dispatch(self._client, Ticket(ref, commit, timeout, self._heartbeat_timeout), job).wait())
        except (Cancelled, Refusal) as error:
            stop = error
        head = self._exchange.fetch(ref)  # whatever Temporal says, an answer that is there counts
        if head and isinstance(answer := self._exchange.read(head), Answer) and answer.key == order.key:
            return head, answer
        if not isinstance(stop, OutOfTouch):
            self._spent(commit).touch()
        raise stop

    def _load(self, job: Job, answer: Answer, commit: str) -> None:
        space = job.space
        space.follow(answer.base)  # items may have landed since; the gate puts the work on top of them
        tree, notices = space.tree_of(commit), list(answer.notices)
        new = space.git.names("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", f"{commit}^2", tree)
        if strays := space.by_products(job.activity.item or "", new):
            notices.append(f"Left out, as the checks make them: {listing(strays)}")
        space.load(overlay(space.git, tree, f"{commit}^2", strays))
        for notice in notices:
            self._site.say(f"{job.activity.item}: {notice}")

    def _spent(self, commit: str) -> Path:
        """Marks an order or an answer as used, so that a call with the same key, as after a usage limit, is new."""
        return self._site.shelf.logs / f"0-{commit}.spent"

    def close(self) -> None:
        """Remove this clone's refs, but for those that a later run can take up."""
        state = self._session.state if self._session else None
        wanted = {self._refs + slug(item) for item in state.having("pending")} if state else None
        try:
            heads = self._exchange.heads(f"{self._refs}*")
            spent = {ref for ref, head in heads.items() if self._spent(head).exists()}
            unwanted = set() if wanted is None else heads.keys() - wanted - spent
            for ref in unwanted:
                asyncio.run(withdraw(self._client, heads[ref]))
            self._exchange.delete(spent | unwanted)
        except Refusal as error:
            self._site.say(f"The refs under {self._refs} stay on the remote until the next run: {error}")
