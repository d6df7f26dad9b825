"""The prompt: a template, filled from the state, within a fixed size however long the plan or the run."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import jinja2

from onward.core.cycle import check_problem
from onward.core.events import Event
from onward.core.state import State
from onward.core.steps import Call
from onward.core.values import Failure
from onward.errors import redact
from onward.plans import Plan
from onward.refusal import Refusal
from onward.runner.reading import Files
from onward.store import memory
from onward.store.memory import one_line, text_of
from onward.store.project import OWN, Project

BUDGET = 7600  # bytes, besides the goal, the item and what people said of it; leaves room for headings within 8 KB
ROLES = ("work", "check", "review", "plan")
_environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
_environment.filters["fenced"] = memory.fenced
_compile = functools.lru_cache(maxsize=8)(_environment.from_string)


@dataclass
class Context:
    project: Project
    files: Files
    plan: Plan
    path: str
    pending: Sequence[Event]  # whose rows and notes are not in the files yet
    commits: Sequence[str]
    secrets: Sequence[str]


def render(project: Project, files: Files, role: str, **values: Any) -> str:
    path = project.own(f"prompts/{role}.md")
    own = files(path)
    source = text_of(own) if own else resources.files(__package__).joinpath(f"prompts/{role}.md").read_text("utf-8")
    try:
        return _compile(source).render(report=f"{OWN}/run/report.json", **values).strip() + "\n"
    except (jinja2.TemplateError, TypeError, ValueError) as error:
        place = f", line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
        raise Refusal(f"{path}{place}: {error}. The template may use: report, {', '.join(sorted(values))}.") from None


def latest_failure(state: State, step: Call) -> Failure | None:
    progress = state.progress(step.item)
    if step.role == "check":
        return check_problem(state, step.item)
    if step.role == "review":
        return None
    probes = (probe.failure for probe in progress.probes.values() if probe.failure)
    return progress.failures[-1] if progress.failures else next(probes, None)


def _memory(context: Context, name: str) -> str:
    old = text_of(context.files(context.project.own(name)) or b"")
    return old + memory.addition(name, old, (text for file, text in memory.entries(context.pending) if file == name))


def _clip(text: str, size: int) -> str:
    return text if len(data := text.encode(errors="replace")) <= size else data[:size].decode(errors="ignore") + " […]"


def build(
    context: Context, state: State, step: Call, *, conflicts: Sequence[str] = (), log: str = "", diff: str = ""
) -> str:
    progress, written, failure = state.progress(step.item), state.written(step.item), latest_failure(state, step)
    gate = progress.cycle.gate if progress.cycle else None
    goal = text_of(context.files(context.project.own("goal.md")) or b"").strip() or context.plan.goal or ""
    unbounded = {"goal": goal, "item": context.plan.text(step.item).strip(), "said": list(progress.said)}
    checks = state.gate_checks(step.item)
    values: dict[str, Any] = {
        "id": step.item,
        "plan": context.path,
        "attempt": step.attempt,
        "max_attempts": state.run.policy.limits.max_attempts,
        "checks": [_clip(command, 400) for command in dict.fromkeys(checks.values())],
        "project_check": _clip(checks.get("project", ""), 400),
        "given_check": _clip(checks.get("item", ""), 400),
        "written_check": _clip(checks.get("written", ""), 400),
        "frozen": _clip(", ".join(written.files), 300) if written else "",
        "failure": failure and failure.but(what=_clip(failure.what, 300), text=_clip(failure.text, 1800)),
        "first_try": not progress.failures,
        "log": log,
        "carried": progress.work is not None,
        "cut_ref": progress.cut_ref,
        "conflicts": _clip(", ".join(conflicts), 300),
        "notices": [_clip(notice, 250) for notice in progress.notices[:2]],
        "dispute": _clip(progress.dispute, 1000),
        "diff": _clip(diff, 3500),
        "diff_file": f"{OWN}/run/work.diff",
        "touched": _clip(", ".join(gate.staged.touched), 300) if gate else "",
        "was_red": any(not probe.green for probe in progress.probes.values()),
    }
    # The rest goes in by rank, for as long as there is room: a person's words first, the newest first.
    notes = [pair for name in ("decisions.md", "notes.md") for pair in memory.notes_in(_memory(context, name))]
    older = progress.failures[-6:-1] if step.role == "work" else ()
    rows = [row.split(" | ", 1)[-1].rstrip(" |") for row in _memory(context, "progress.md").splitlines()[4:][-5:]]
    optional = {
        "people": [_clip(note, 2000) for note, persons in notes if persons],
        "older": [one_line(earlier.line, 160) for earlier in older],
        "progress": [one_line(row, 140) for row in rows],
        "commits": [one_line(subject, 100) for subject in reversed(context.commits)],
        "notes": [note for note, persons in notes if not persons],
    }
    chosen: dict[str, list[str]] = {name: [] for name in optional}
    bare = render(context.project, context.files, step.role, **values, **chosen, goal="", item="", said=[], more=True)
    room, more, seen = BUDGET - len(bare.encode(errors="replace")), False, set()
    for name, lines in optional.items():
        if more:  # so that no word of an agent's takes the place of a person's
            break
        for line in reversed(lines):
            if (size := len(line.encode(errors="replace")) + 3) > room:
                more = more or name in ("people", "notes")
            elif name not in ("people", "notes") or memory.gist(line) not in seen:
                seen.add(memory.gist(line))
                chosen[name].insert(0, line)
                room -= size
    text = render(context.project, context.files, step.role, **values, **chosen, **unbounded, more=more)
    return redact(text, context.secrets)
