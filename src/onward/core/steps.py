"""What the core can ask for. Steps are journaled, so that a replay can compare them with what it would decide."""

from typing import Literal

from onward.core.values import Evidence, Failure, Role, Value, Which

# What a check runs on: the branch tip; the tip with the work; the same with protected files put back.
On = Literal["base", "work", "bare"]
Verdict = Literal["retry", "escalate", "rewrite", "blocked", "question", "approval", "withdrawn"]
Reason = Literal[
    "done",
    "once",
    "verified",
    "broken",
    "blocked",
    "max-blocked",
    "waiting",
    "paused",
    "obstructed",
    "red-baseline",
    "fault",
    "max-cost",
    "max-tokens",
    "max-time",
    "max-wait",
    "interrupted",
]


class _Step(Value, frozen=True, tag_field="do", tag=str.lower):
    pass


class Baseline(_Step, frozen=True):
    """Run the project check on the branch tip."""


class Check(_Step, frozen=True):
    item: str
    which: Which
    on: On


class Call(_Step, frozen=True):
    """Start one fresh agent process."""

    item: str
    role: Role
    attempt: int
    timeout: float
    rung: int = 0
    budget_usd: float | None = None


class Stage(_Step, frozen=True):
    """Put the item's work on the branch tip, and see what it touches."""

    item: str
    restore: tuple[str, ...] = ()  # protected files to put back first


class Sweep(_Step, frozen=True):
    """Rerun the checks of passed items: on the work of `item`, or with none on the branch tip."""

    ids: tuple[str, ...]
    item: str | None = None
    on: On = "base"


class Land(_Step, frozen=True):
    """Run the git hooks, then commit work, flag and journal together."""

    item: str
    evidence: Evidence
    patience: float  # how long to wait if a person's uncommitted changes are in the way


class Reopen(_Step, frozen=True):
    """Clear the flag of an item whose check has turned red."""

    item: str
    blocked: bool = False


class End(_Step, frozen=True):
    """End a cycle that did not land, and save its work."""

    item: str
    verdict: Verdict
    reason: str = ""
    failure: Failure | None = None
    doubt: bool = False  # the checks were green, but only with protected files changed or tests missing


class Record(_Step, frozen=True):
    """Commit the journal alone."""


class Stop(_Step, frozen=True):
    reason: Reason
    exit_code: int
    detail: str = ""
    until: float | None = None  # when to come back


class Idle(_Step, frozen=True):
    """Nothing can start. Ask again after the next event, or at `until`. Never journaled."""

    until: float | None = None


Task = Baseline | Check | Call | Stage | Sweep | Land | Reopen  # takes time and a workspace; several may overlap
Step = Task | End | Record | Stop | Idle
