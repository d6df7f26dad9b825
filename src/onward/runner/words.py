"""What Onward says of a state, in plain text: what happened, why, where the work is, and the next command."""

import re
import shlex
import time
from collections.abc import Mapping

from onward.core import steps
from onward.core.state import State
from onward.core.values import Usage
from onward.store.memory import one_line

MOST_NEEDS = 10
_BUDGETS = ("max-cost", "max-tokens")


def duration(seconds: float) -> str:
    whole = max(0, round(seconds))
    if whole < 60:
        return f"{whole}s"
    return f"{whole // 60}m{whole % 60:02}s" if whole < 3600 else f"{whole // 3600}h{whole // 60 % 60:02}m"


def clock(when: float) -> str:
    return time.strftime("%H:%M:%S" if abs(when - time.time()) < 6 * 3600 else "%a %d %b %H:%M", time.localtime(when))


def spent(usage: Usage) -> str:
    cost = usage.cost_usd
    parts = [f"${cost:.{2 if cost >= 0.01 else 4}f}"] if cost else []
    return ", ".join([*parts, *([f"{usage.tokens:,} tokens"] if usage.tokens else [])])


def argument(item: str) -> str:
    """An id as it is typed after a command."""
    return ("-- " if item.startswith("-") else "") + shlex.quote(item)


def some(items: list[str], most: int = 12) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def doing(step: steps.Task) -> str:
    match step:
        case steps.Call():
            return {"check": "writing a check", "review": "in review"}.get(step.role, f"attempt {step.attempt}")
        case steps.Check():
            return {"base": "check before work", "bare": "check without protected changes"}.get(step.on, "checking")
    return {steps.Baseline: "baseline", steps.Sweep: "sweeping", steps.Reopen: "reopening"}.get(type(step), "landing")


def tally(state: State) -> str:
    counts = dict.fromkeys(("passed", "blocked", "waiting", "skipped", "pending"), 0)
    for item in state.items:
        counts[state.status(item)] += 1
    rest = [f"{count} {name}" for name, count in counts.items() if count and name not in ("passed", "pending")]
    return ", ".join(filter(None, [f"{counts['passed']} of {len(state.items)} passed", *rest, spent(state.usage)]))


def need(state: State, item: str) -> list[str]:
    """What a blocked or waiting item needs from a person."""
    progress, name = state.progress(item), argument(item)
    saved = f"Work saved at {progress.ref}. " if progress.ref else ""
    if progress.parked == "question":
        return [f"{item} asks: {one_line(progress.reason)}", f'  Answer it: onward answer {name} "..."']
    if progress.parked == "approval":
        commands = f"See it: onward show {name}. Take it: onward approve {name}. Turn it down: onward retry {name}"
        return [f"{item} waits for you: {progress.reason}", f"  {saved}{commands}"]
    last = [f"  {one_line(failure.line, 240)}" for failure in progress.failures[-1:]]
    commands = f"See it: onward show {name}. Go again: onward retry {name}"
    return [f"{item} is blocked: {progress.reason}", *last, f"  {saved}{commands}"]


def needs(state: State) -> list[str]:
    items = [*state.having("waiting"), *state.having("blocked")]
    lines = [line for item in items[:MOST_NEEDS] for line in need(state, item)]
    return [*lines, *([f"Also: {some(items[MOST_NEEDS:])}"] if items[MOST_NEEDS:] else [])]


def weak_proofs(state: State) -> list[str]:
    meanings = {"checked": "green, but never seen red", "claimed": "ticked in the plan, with no record of a check"}
    levels = {item: state.level(item) for item in state.having("passed")}
    groups = {level: [item for item in levels if levels[item] == level] for level in meanings}
    return [f"Only {level} ({meanings[level]}): {some(items)}" for level, items in groups.items() if items]


def unused_commands(fields: Mapping[str, str], used: str | None) -> list[str]:
    """Fields of another tool's plan that may hold commands. They are never run on a guess."""
    return [
        f'Not run: `{name}`, such as `{one_line(example, 100)}`. To use it as checks, set checks_from = "{name}"'
        for name, example in fields.items()
        if name != used
    ]


def _indented(text: str) -> list[str]:
    return [f"  {line}" for line in text.splitlines()]


def hand_off(state: State, stop: steps.Stop, command: str) -> list[str]:
    first, *rest = stop.detail.splitlines() or [""]
    details, after = _indented("\n".join(rest)), f"Go on: {command}"
    match stop.reason:
        case "done" | "verified":
            head, after = stop.reason.capitalize(), ""
        case "once":
            head = "One cycle is over"
            after = after if state.having("pending") else ""
        case "broken":
            head, after = "Some checks are red", f"Mend them: {command}"
        case "red-baseline":
            head = "Stopped (red-baseline): the project check fails before any work"
            after = "Mend it, or pass --allow-red to allow just these failures."
            if state.run.policy.worktrees:
                after += (
                    " It ran in a fresh worktree: if it passes here, give that what it lacks with `setup` or `copy`."
                )
        case "blocked" | "waiting":
            head, after = f"Stopped ({stop.reason})", f"Then: {command}"
        case "max-blocked":
            head, after = (
                f"Stopped (max-blocked): {first}",
                f"Deal with one of them, or raise --max-blocked. Then: {command}",
            )
        case reason if reason in _BUDGETS:
            plain = re.sub(rf" --{reason}[ =]\S+", "", command)
            head, after = f"Stopped ({reason}): {first}", f"Go on with more: {plain} --{reason} N"
        case _:
            head = f"Stopped ({stop.reason})" + (f": {first}" if first else "")
    if stop.reason in ("red-baseline", "broken") and state.run.baseline and state.run.baseline.failure:
        details = _indented(state.run.baseline.failure.text)
    if stop.until:
        after = f"Come back at {clock(stop.until)}: {command}"
    held = [item for item in state.having("pending") if stop.reason in ("blocked", "waiting")]
    behind = [f"Held up by them: {some(held)}"] if held else []
    opening = [f"{head}. {tally(state)}."] if head == head.partition(":")[0] else [head, *details, f"{tally(state)}."]
    if len(opening) == 1:
        opening += details
    return [*opening, *needs(state), *behind, *weak_proofs(state), *filter(None, [after])]
