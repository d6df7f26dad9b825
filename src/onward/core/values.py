"""The plain values that events, steps and state are made of."""

from typing import Literal, Self

import msgspec

Flag = Literal["open", "done", "skipped"]
Role = Literal["work", "check", "plan", "review"]
Outcome = Literal[
    "finished", "cut_short", "crashed", "usage_limit", "passing_fault", "login_fault", "setup_fault", "interrupted"
]


class Value(msgspec.Struct, frozen=True, omit_defaults=True):
    """Frozen, and serialisable as JSON. Defaults are left out of the journal, so a default never changes."""

    def but(self, **changes: object) -> Self:
        return msgspec.structs.replace(self, **changes)


class Item(Value, frozen=True):
    """One entry of the plan: as much of it as decisions need."""

    id: str
    title: str
    flag: Flag = "open"
    digest: str = ""  # of all that the entry says, less its flag and its layout: tells when a person edited it
    check: str | None = None
    depends_on: tuple[str, ...] = ()
    after: tuple[str, ...] = ()  # order that the plan implies (phases); it holds back parallel starts only
    may_edit: tuple[str, ...] = ()
    approve: bool = False
    optional: bool = False
    priority: float | None = None  # lower goes first


class Usage(Value, frozen=True):
    """What agent calls used. `input_tokens` leaves out cache reads. A cost of None is unknown, not free."""

    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.cached_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost_usd, other.cost_usd) if cost is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.output_tokens + other.output_tokens,
            round(sum(costs), 8) if costs else None,
        )


class Reply(Value, frozen=True):
    """How one agent call ended, by its closing event and stderr."""

    outcome: Outcome
    message: str = ""  # the agent's last words, or the fault in its own words
    usage: Usage = Usage()
    resets_at: float | None = None  # when a usage limit or a rate limit says that it ends
    denied: tuple[str, ...] = ()  # commands that the agent was not permitted to run


class Reading(Value, frozen=True):
    """What a check's output says about its tests."""

    ran: int | None = None  # tests that passed or failed; None if no test runner is known to be at work
    skipped: int = 0  # skipped, ignored, todo and expected failures
    no_tests: bool = False  # there was no test to run, or no such test file or script
    broken: str | None = None  # why the check could not run its test at all
    failures: tuple[str, ...] = ()  # a stable name for each distinct failure
