"""All that Temporal knows of a call: one workflow with one activity, and the name of an order on the git remote."""

from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

ACTIVITY = "onward-agent"
TRIES = 5


@dataclass
class Ticket:
    ref: str
    order: str  # a commit
    timeout: float  # seconds that one worker may take
    heartbeat_timeout: float


@workflow.defn(name="onward-call", sandboxed=False)  # it computes nothing, so there is nothing to keep deterministic
class CallWorkflow:
    @workflow.run
    async def run(self, ticket: Ticket) -> None:
        await workflow.execute_activity(
            ACTIVITY,
            ticket,
            start_to_close_timeout=timedelta(seconds=ticket.timeout),
            heartbeat_timeout=timedelta(seconds=ticket.heartbeat_timeout),
            retry_policy=RetryPolicy(maximum_attempts=TRIES),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
