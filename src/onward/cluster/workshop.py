"""Carrying out an order in a worker's own clone: lay out the files, run the agent, hand in the answer."""

import shutil
from pathlib import Path

import msgspec

from onward.agents import agent_for
from onward.cluster.exchange import CALLS, Exchange
from onward.cluster.messages import Answer, Order
from onward.cluster.workflow import Ticket
from onward.errors import digest, redact
from onward.refusal import Refusal
from onward.runner import calls, checks, invoke
from onward.runner.processes import Cancelled
from onward.runner.site import Site
from onward.runner.spaces import Spaces
from onward.runner.workspace import Workspace
from onward.store.flight import Activity
from onward.store.project import REPORT, short_hash
from onward.store.shelf import way_back
from onward.store.status import scan


class Workshop:
    """One call at a time, in a worktree that is kept from call to call."""

    def __init__(self, site: Site, remote: str) -> None:
        self._site, self._exchange = site, Exchange(site, remote)
        self._spaces: Spaces | None = None
        self._layout: object = None
        self._said: set[str] = set()
        self.recalled = False  # the coordinator has cancelled the call, and wants what there is

    def close(self) -> None:
        if self._spaces:
            self._spaces.release()

    def carry_out(self, ticket: Ticket, activity: Activity) -> None:
        site = self._site
        if not (order := self._fetch(ticket)):
            return
        item, logs = order.step.item, site.shelf.logs / f"{order.name}.{short_hash(repr(activity.since))}"
        activity.item = item
        site.say(f"{item}: {order.step.role} call, attempt {order.step.attempt}. Logs: {logs}.*")
        site.shelf.prune(())
        with self._spaces_for(order).take(item, order.base) as space:
            space.load(space.tree_of(f"{ticket.order}^"))
            self._set_up(space, order, logs, activity)
            answer = self._call(space, order, self._exchange.files(ticket.order), logs, activity)
            kept = way_back(site.shelf.save(item, space.tree, space.tip, "a call for the cluster"))
            if answer.ended.cancelled and not self.recalled:
                site.say(f"{item}: cut off. {kept}")
                raise Cancelled
            commit = self._exchange.write_answer(answer, space.tree, ticket.order)
        if self._exchange.replace(ticket.ref, ticket.order, commit):
            site.say(f"{item}: handed in ({'cancelled' if answer.ended.cancelled else answer.reply.outcome})")
        else:
            site.say(f"{item}: too late, as the call was answered or withdrawn. {kept}")

    def _fetch(self, ticket: Ticket) -> Order | None:
        """None if it has been answered or replaced."""
        head = self._exchange.fetch(ticket.ref) if ticket.ref.startswith(f"{CALLS}/") else None
        if not head:
            raise Refusal(
                f"its remote {self._exchange.remote} does not have this call, so {self._site.project.top} is a clone "
                "of another project, or of another copy. Start it in a clone of the run's remote, "
                "or give each project its own `queue` in onward.toml."
            )
        if head != ticket.order:
            return None
        if not isinstance(order := self._exchange.read(head), Order):
            raise Refusal("it cannot read the call. Install the same version of Onward on every machine.")
        return order

    def _spaces_for(self, order: Order) -> Spaces:
        layout = (order.plan, order.prefix, order.settings.setup, order.settings.copy)
        if not self._spaces or layout != self._layout:
            self.close()
            project = self._site.project
            project.prefix, project.folder = order.prefix, project.top / order.prefix  # wherever we were started
            self._spaces, self._layout = Spaces(self._site, order.settings, "", order.plan), layout
        return self._spaces

    def _set_up(self, space: Workspace, order: Order, logs: Path, activity: Activity) -> None:
        site, command, log = self._site, order.settings.setup, invoke.log_file(logs, "setup")
        if not command or space.set_up:
            return
        activity.action, timeout = "setup", order.settings.limits.check_timeout
        ended = site.processes.run(["sh", "-c", command], space.folder, site.env, out=log, timeout=timeout)
        space.ignored.keep(scan(space.git).new)
        space.settle()
        if ended.cancelled:
            raise Cancelled
        space.set_up = ended.code == 0 and not ended.why
        if not space.set_up and space.tree == space.tree_of(space.tip):  # else the work broke it, and may mend it
            said = digest(checks.chunks(log), secrets=site.secrets).text
            raise Refusal(f"`setup` failed there ({ended.why or f'exit {ended.code}'}). Its log is {log}\n{said}")

    def _call(self, space: Workspace, order: Order, files: dict[str, bytes], logs: Path, activity: Activity) -> Answer:
        site, step, agent = self._site, order.step, agent_for(order.rung.agent)
        run, scratch = calls.clear_run_folder(space.folder), site.shelf.logs / f"0-{order.key}"
        logs.parent.mkdir(parents=True, exist_ok=True)
        for name, data in files.items():
            (invoke.log_file(logs, name) if name == "prompt" else run / name).write_bytes(data)
        env = {**site.env, "ONWARD_ITEM": step.item, "ONWARD_ATTEMPT": str(step.attempt)}
        request = calls.request_for(
            order.settings, order.rung, step.role, space.folder, scratch, env, *order.commands, budget=step.budget_usd
        )
        for note in agent.prepare(request):
            if note not in self._said:
                self._said.add(note)
                site.say(note)
        activity.action, idle = "", order.settings.limits.idle_timeout
        reply, ended = invoke.invoke(site.processes, agent, request, logs, step.timeout, idle, activity)
        if not ended.cancelled and reply.outcome not in ("usage_limit", "passing_fault"):
            shutil.rmtree(scratch, ignore_errors=True)
        raw = invoke.read_report(space.folder / REPORT)
        report = msgspec.to_builtins(invoke.report_of(raw, site.secrets))
        report["check"] = invoke.command_of(raw)
        found = space.absorb()  # what was not the agent's to change is put back by the coordinator
        notices = tuple(redact(line, site.secrets) for line in (*found.notices, *found.problems))
        return Answer(order.key, order.base, invoke.with_report(reply, raw, site.secrets), ended, report, notices)
