"""All that is known, as a fold of the journal. Nothing here is ever changed in place, dictionaries included."""

from collections.abc import Iterator
from typing import Literal

from onward.core.events import Staged, Swept
from onward.core.steps import Stop, Task
from onward.core.values import (
    Evidence,
    Failure,
    Item,
    Level,
    Policy,
    Report,
    Result,
    Status,
    Usage,
    Value,
    Which,
    Work,
    Written,
)


class Gate(Value, frozen=True):
    """What is known of the work on one branch tip. It is forgotten when either changes."""

    staged: Staged
    results: dict[str, Result] = {}  # by "work item", "bare project" and so on
    sweeps: dict[str, Swept] = {}  # by "work" or "bare"


class Cycle(Value, frozen=True):
    """An item's turn: from being picked until it lands or ends."""

    busy: Task | None = None
    began: str = ""  # the id of the event with which that began
    report: Report | None = None  # set once the working agent has finished
    seconds: float = 0  # that it took
    failure: Failure | None = None  # found outside the checks
    question: str = ""
    gate: Gate | None = None
    rewritten_by: tuple[Literal["check", "hook"], ...] = ()
    restored: bool = False  # weakened tests have been put back
    review: Report | None = None
    reviews: int = 0


class Progress(Value, frozen=True):
    """What has happened to one item."""

    cycle: Cycle | None = None
    parked: Literal["blocked", "question", "approval", "skipped"] | None = None
    reason: str = ""  # why it is parked, or its question
    attempts: int = 0
    calls: int = 0  # that ended, in any role; never reset
    rung: int = 0
    failures: tuple[Failure, ...] = ()
    doubts: int = 0
    reopenings: int = 0
    work: Work | None = None  # carried to the next attempt
    ref: str | None = None  # where work was last saved
    cut_ref: str | None = None  # where the work of an interrupted call is
    kept: str | None = None  # a call that had finished when the run died
    notices: tuple[str, ...] = ()
    said: tuple[str, ...] = ()  # by people, of this item
    approved: bool = False
    doubted: bool = False  # the work that waits, or was approved, is green only with protected files changed
    probes: dict[Which, Result] = {}  # each check before any work
    written: Written | None = None  # not yet landed
    discarded: bool = False  # the check in checks.json no longer counts
    discarded_files: tuple[str, ...] = ()  # of a discarded check, which the carried work still has
    item_check: str | None = None  # what --item-check was when it passed
    check_calls: int = 0
    check_problem: Failure | None = None
    dispute: str = ""  # granted, and not yet answered by a rewrite
    evidence: Evidence | None = None
    usage: Usage = Usage()
    seconds: float = 0


class Run(Value, frozen=True):
    """What holds for one `onward run` only."""

    policy: Policy = Policy()
    started: float = 0
    busy: Task | None = None
    baseline: Result | None = None  # the project check on the branch tip
    green: frozenset[str] = frozenset()  # passed items whose checks were seen green on the branch tip
    red: dict[str, Failure] = {}  # those seen red, and not yet reopened
    reopened: int = 0
    moves: int = 0  # of the branch by others, each of which undid a step, since a call or a landing
    ended: Literal["passed", "failed", "waiting"] | None = None  # the latest cycle
    paused: bool = False
    halt: Stop | None = None  # a signal or a fault: nothing more starts
    stopped: Stop | None = None


NOTHING_YET = Progress()


class State(Value, frozen=True):
    items: dict[str, Item] = {}  # in the plan's order
    active: dict[str, Progress] = {}  # items in a cycle; kept apart, so that most events copy only a small table
    resting: dict[str, Progress] = {}
    run: Run = Run()
    now: float = 0
    last_event: str = ""
    usage: Usage = Usage()
    calls: int = 0
    swept: dict[str, tuple[float, float]] = {}  # when each item's checks last ran, and for how long
    hold: float = 0  # no agent call before this time
    hold_reason: str = ""
    waited: float = 0  # since the last finished call, as are the next two
    backoffs: int = 0
    crashes: int = 0
    parked_in_a_row: int = 0
    unrecorded: bool = False  # something that matters is in no commit yet

    def progress(self, item: str) -> Progress:
        return self.active.get(item) or self.resting.get(item, NOTHING_YET)

    def status(self, item: str) -> Status:
        flag = self.items[item].flag if item in self.items else "skipped"
        if flag != "open":
            return "passed" if flag == "done" else "skipped"
        parked = self.progress(item).parked
        return "waiting" if parked in ("question", "approval") else parked or "pending"

    def having(self, *statuses: Status) -> list[str]:
        return [item for item in self.items if self.status(item) in statuses]

    def level(self, item: str) -> Level | None:
        if self.status(item) != "passed":
            return None
        evidence = self.progress(item).evidence
        return evidence.level if evidence else "claimed"

    def written(self, item: str) -> Written | None:
        progress = self.progress(item)
        return progress.written or (None if progress.discarded else self.items[item].written)

    def checks(self, item: str) -> dict[Which, str]:
        """The item's own checks."""
        checks: dict[Which, str] = {}
        if given := self.items[item].check or self.run.policy.item_check or self.progress(item).item_check:
            checks["item"] = given
        if written := self.written(item):
            checks["written"] = written.command
        return checks

    def gate_checks(self, item: str) -> dict[Which, str]:
        project = self.run.policy.check
        return {**self.checks(item), "project": project} if project else self.checks(item)

    def tasks(self) -> Iterator[Task]:
        """Those in flight."""
        if self.run.busy:
            yield self.run.busy
        for progress in self.active.values():
            if progress.cycle and progress.cycle.busy:
                yield progress.cycle.busy
