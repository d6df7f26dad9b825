"""What a person may do to an item, by its state."""

from onward.core.events import Answered, Approved, Request, Retried
from onward.core.state import State


def allowed(state: State, request: type[Request], item: str) -> bool:
    if item not in state.items or state.items[item].flag != "open":
        return False
    progress = state.progress(item)
    if request is Approved:
        return progress.parked == "approval"
    if request is Answered:
        return progress.parked == "question"
    if request is Retried:
        return not (progress.cycle and progress.cycle.busy) and bool(
            progress.parked or progress.attempts or progress.check_calls
        )
    return progress.parked != "skipped"
