"""`next_step(state)`: the one thing to do now. Ask again after each event; with several jobs, tasks overlap."""

from collections.abc import Collection, Iterator

from onward.core import guards
from onward.core.cycle import cycle_step
from onward.core.gate import CONFLICT
from onward.core.state import State
from onward.core.steps import Baseline, Call, End, Idle, Land, Record, Reopen, Stage, Step, Stop, Sweep, Task
from onward.core.values import Item


def next_step(state: State) -> Step:
    run = state.run
    if run.stopped:
        return run.stopped
    busy = sum(1 for _ in state.tasks())
    if run.halt:
        return Idle() if busy else run.halt
    if run.busy or busy >= run.policy.jobs:
        return Idle()
    if run.red and not _gate_is_busy(state):
        item = next(iter(run.red))
        return Reopen(item, blocked=state.progress(item).reopenings > 0)
    if run.policy.verify:
        return _verify(state)

    barrier, held_back = guards.barrier(state), False
    for item in _candidates(state):
        opening = item not in state.active
        if opening and barrier and not state.progress(item).approved:
            held_back = True
            break
        if opening and not state.active and (claims := _unswept(state, claims_only=True)):
            return claims
        if unready := _baseline(state):
            return Idle() if busy and isinstance(unready, Stop) else unready
        step = cycle_step(state, item)
        if isinstance(step, Call) and barrier:
            held_back = True
        elif _may_enter(state, item, step):
            return step
    if busy:
        return barrier if isinstance(barrier, Idle) else Idle()
    if held_back and barrier:
        return Stop("paused", 3) if run.paused and isinstance(barrier, Idle) else barrier
    return _finish(state)


def next_item(state: State, besides: Collection[str] = ()) -> str | None:
    """The first open item whose dependencies are done or skipped. Approved work goes first, optional items last."""
    by_priority, parallel = state.run.policy.order == "priority", state.run.policy.jobs > 1
    best, best_rank = None, None
    for key, item in state.items.items():
        if item.flag != "open" or key in besides or (progress := state.progress(key)).parked:
            continue
        priority = float("inf") if item.priority is None or not by_priority else item.priority
        rank = (not progress.approved, item.optional, priority)
        if best_rank is not None and rank >= best_rank:
            continue
        if any(state.status(other) not in ("passed", "skipped") for other in item.depends_on):
            continue
        if parallel and besides and any(state.status(other) == "pending" for other in _earlier(state, item)):
            continue
        best, best_rank = key, rank
    return best


def _earlier(state: State, item: Item) -> Iterator[str]:
    """All that the plan's phases put before an item."""
    seen, queue = set(item.after), list(item.after)
    for other in queue:
        yield other
        fresh = [key for key in state.items[other].after if key not in seen] if other in state.items else []
        seen.update(fresh)
        queue += fresh


def _candidates(state: State) -> Iterator[str]:
    """Items that could take a step: those in a cycle, oldest first, then a new one."""
    run = state.run
    for item, progress in state.active.items():
        if progress.cycle and not progress.cycle.busy:
            yield item
    if len(state.active) >= run.policy.jobs or run.paused or (run.policy.once and (run.ended or state.active)):
        return
    new = next_item(state, state.active) if state.parked_in_a_row < run.policy.limits.max_blocked else None
    if new and not (state.active and any(_goes_alone(state, item) for item in (new, *state.active))):
        yield new


def _goes_alone(state: State, item: str) -> bool:
    """An item that has twice lost the race for a file would otherwise lose it until its attempts are gone."""
    return sum(failure.what == CONFLICT for failure in state.progress(item).failures) >= 2


def _in_gate(state: State) -> Iterator[tuple[str, Task | None]]:
    for item, progress in state.active.items():
        if (cycle := progress.cycle) and (cycle.gate or isinstance(cycle.busy, Stage | Land)):
            yield item, cycle.busy


def _gate_is_busy(state: State) -> bool:
    return any(task for _, task in _in_gate(state))


def _may_enter(state: State, item: str, step: Task | End) -> bool:
    """The landing queue: one item at a time is in the gate, so the tree that is checked is the tree that lands."""
    return not isinstance(step, Stage) or all(other == item for other, _ in _in_gate(state))


def _baseline(state: State) -> Baseline | Stop | None:
    run = state.run
    if not run.policy.check:
        return None
    if run.baseline is None:
        return Baseline()
    if run.baseline.green or run.baseline.reading.no_tests or run.policy.allow_red:
        return None
    return Stop("red-baseline", 2)


def _unswept(state: State, *, claims_only: bool = False) -> Sweep | None:
    known = state.swept if claims_only else state.run.green
    ids = (key for key, item in state.items.items() if item.flag == "done" and key not in known)
    due = tuple(key for key in ids if state.checks(key))
    return Sweep(due) if due else None


def _verify(state: State) -> Step:
    step = _unswept(state) or _baseline(state)
    if step and not isinstance(step, Stop):
        return step
    return Stop("broken", 1) if step or state.run.reopened else Stop("verified", 0)


def _finish(state: State) -> Step:
    """Nothing is in flight and no item can start."""
    run = state.run
    if run.policy.once and run.ended:
        return Stop("once", {"passed": 0, "failed": 1, "waiting": 3}[run.ended])
    more = next_item(state) is not None
    if more and run.paused:
        return Stop("paused", 3)
    if not more and (sweep := _unswept(state)):
        return sweep
    unfinished = {state.status(key) for key, item in state.items.items() if item.flag == "open" and not item.optional}
    if not more and unfinished <= {"skipped"}:
        proofs = (state.progress(key).evidence for key in state.having("passed") if not state.checks(key))
        unready = _baseline(state) if any(proofs) else None  # the project check is all that those have
        return Stop("broken", 1) if isinstance(unready, Stop) else unready or Stop("done", 0)
    waiting = bool(state.having("waiting"))
    if waiting and run.policy.wait and not run.paused:
        if (end := guards.deadline(state)) is not None and state.now >= end:
            return Stop("max-time", 4, "this run's time is up")
        return Record() if state.unrecorded else Idle(end)
    if more:
        return Stop("max-blocked", 3 if waiting else 1, f"{state.parked_in_a_row} items in a row did not land")
    return Stop("waiting", 3) if waiting else Stop("blocked", 1)
