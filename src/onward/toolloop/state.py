"""The state of a tool loop, and the inputs that change it. The inputs are the checkpoint format."""

from typing import Any, Literal

from onward.core.values import Usage, Value

Ending = Literal["whole", "cut_off", "refused"]
Fault = Literal["overflow", "usage_limit", "passing_fault", "login_fault", "setup_fault"]
Reason = Literal[
    "finished",
    "approval",
    "steps",
    "tokens",
    "time",
    "same_error",
    "context",
    "refused",
    "usage_limit",
    "passing_fault",
    "login_fault",
    "setup_fault",
]


class Limits(Value, frozen=True, kw_only=True, omit_defaults=False):
    """Counted over the whole run, restarts included."""

    max_steps: int = 100  # replies from the model
    max_tokens: int | None = None
    max_seconds: float | None = None  # in model calls and tools; a pause is free
    max_same_error: int = 3
    max_retries: int = 2  # of one model call, after a passing fault
    window: int = 100_000  # tokens in one request
    max_reply: int | None = None  # tokens in one reply

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            value = getattr(self, name)
            if value is not None and not (value > 0 or (value == 0 and name == "max_retries")):
                raise ValueError(f"{name} must be above 0, not {value}")


class Call(Value, frozen=True):
    id: str
    name: str
    arguments: str = "{}"  # as the model wrote them, so not always JSON


class Began(Value, frozen=True, tag="began"):
    task: str
    data: dict[str, Any] = {}


class Resumed(Value, frozen=True, tag="resumed"):
    """A process took up the run; whatever an earlier one had in flight is over."""

    limits: Limits
    overhead: int = 0  # tokens of the system prompt and the tools' schemas


class ModelReply(Value, frozen=True, kw_only=True, tag="model_reply"):
    text: str = ""
    calls: tuple[Call, ...] = ()
    ending: Ending = "whole"
    usage: Usage = Usage()
    native: Any = None  # JSON that the provider wants back with this reply, such as signed reasoning
    seconds: float = 0.0


class ModelFault(Value, frozen=True, kw_only=True, tag="model_fault"):
    kind: Fault
    text: str = ""
    retry_after: float | None = None  # seconds
    usage: Usage = Usage()
    seconds: float = 0.0


class ApprovalAsked(Value, frozen=True, tag="approval_asked"):
    call_id: str


class Decision(Value, frozen=True, kw_only=True, tag="decision"):
    """A person's answer about the call that waits. The reason for a no goes to the model."""

    approved: bool
    reason: str = ""


class ToolStarted(Value, frozen=True, tag="tool_started"):
    call_id: str
    repeatable: bool = False


class ToolResult(Value, frozen=True, kw_only=True, tag="tool_result"):
    call_id: str
    text: str
    changed: dict[str, Any] = {}
    removed: tuple[str, ...] = ()  # with `changed`, what the tool did to the caller's data
    seconds: float = 0.0


class ToolError(Value, frozen=True, kw_only=True, tag="tool_error"):
    call_id: str
    text: str
    fingerprint: str = ""  # recorded, so that a replay does not depend on today's compaction; empty means the text
    seconds: float = 0.0


Input = Began | Resumed | ModelReply | ModelFault | ApprovalAsked | Decision | ToolStarted | ToolResult | ToolError


class Observation(Value, frozen=True):
    text: str
    failed: bool = False


class Exchange(Value, frozen=True):
    """One reply and what came of it. The nth observation answers the nth call, so the two cannot be parted."""

    step: int
    text: str = ""
    calls: tuple[Call, ...] = ()
    observations: tuple[Observation, ...] = ()
    remark: str = ""  # said to the model in place of observations, when its reply could not be used
    native: Any = None


class Repeat(Value, frozen=True):
    """An error that has come up since its tool last worked."""

    tool: str
    fingerprint: str
    text: str
    count: int
    step: int


class Stop(Value, frozen=True):
    reason: Reason
    text: str = ""  # the model's answer, the call that waits, or what went wrong
    retry_after: float | None = None


class State(Value, frozen=True, kw_only=True):
    """Everything about a run: a fold of `history`. A run that has no `stop` has more to do."""

    task: str
    data: dict[str, Any]
    history: tuple[Input, ...]
    conversation: tuple[Exchange, ...] = ()  # as the model is to see it, so with old results cleared
    stop: Stop | None = None
    steps: int = 0
    usage: Usage = Usage()
    seconds: float = 0.0
    limits: Limits = Limits()

    # The rest is the reducer's own.
    phase: Literal["new", "asked", "approved", "running", "running_repeatable"] = "new"  # of the first pending call
    end: Stop | None = None  # the model's last word, which no resume undoes
    fault: ModelFault | None = None  # how the last model call failed
    faults: int = 0  # passing faults in a row
    repeats: tuple[Repeat, ...] = ()
    overhead: int = 0
    window: int | None = None  # what an overflow showed to be the provider's real window
    cleared_at: int = 0  # the last step at which the conversation was rewritten

    @property
    def pending(self) -> tuple[Call, ...]:
        """The calls that have no outcome yet. They run in this order."""
        if not self.conversation:
            return ()
        last = self.conversation[-1]
        return last.calls[len(last.observations) :]
