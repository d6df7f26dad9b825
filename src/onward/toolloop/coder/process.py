"""One call of the built-in agent: a prompt on stdin, JSON lines on stdout, a checkpoint in the scratch folder."""

import os
import sys
import time
from pathlib import Path

import msgspec

from onward.agents.builtin import Job, Line
from onward.core.values import Outcome
from onward.refusal import Refusal
from onward.toolloop import Limits, Loop, ModelFault, ModelReply, State, Stop, ToolResult, start
from onward.toolloop.checkpoint import latest
from onward.toolloop.coder.shell import Shell
from onward.toolloop.coder.snapshots import Snapshots
from onward.toolloop.coder.toolbox import REPORT, TREE, Toolbox
from onward.toolloop.models import connect

SYSTEM = """You are a coding agent, working unattended in a git repository. Nobody reads your words until you finish.
Use the tools to do the task: read before you edit, make small changes, and run the checks. Do not commit.
Where the task says to write a report file, call the report tool instead.
When you have finished, or can go no further, reply with a short summary and no tool call."""

_BASE = "base"
_MAX_STEPS = 200
_OUTCOMES: dict[str, Outcome] = {
    "finished": "finished",
    "usage_limit": "usage_limit",
    "passing_fault": "passing_fault",
    "login_fault": "login_fault",
    "setup_fault": "setup_fault",
}


def main() -> None:
    try:
        job = msgspec.json.decode(sys.argv[1], type=Job)
        last = _closing(work(job, sys.stdin.buffer.read().decode(errors="replace")))
    except KeyboardInterrupt:
        last = Line(outcome="interrupted")
    except Refusal as refusal:
        last = Line(outcome="setup_fault", message=str(refusal))
    _say(last)
    sys.exit(0 if last.outcome == "finished" else 1)


def work(job: Job, prompt: str) -> Stop:
    workspace, scratch = Path.cwd(), Path(job.scratch)
    scratch.mkdir(parents=True, exist_ok=True)
    checkpoint = scratch / "checkpoint"
    snapshots = Snapshots(workspace, scratch / "index")
    shell = Shell(workspace, scratch, job, on_denial=lambda command: _say(Line(denied=command)))
    toolbox = Toolbox(workspace, Path(os.environ["ONWARD_REPORT"]), shell, snapshots, safe=job.permissions == "safe")

    tree = snapshots.take()
    state = _resume(checkpoint, snapshots, tree)
    if state is None:
        if checkpoint.exists():
            checkpoint.rename(scratch / f"abandoned-{time.time_ns()}")
        state = start(prompt, {_BASE: tree, TREE: tree})
    elif REPORT in state.data:  # it is git-ignored, so no snapshot has it
        toolbox.write_report(state.data[REPORT])

    tools, system = toolbox.tools(), f"{SYSTEM}\n{shell.rules}"
    model = connect(job.model, system, tools)

    def metered(state: State) -> ModelReply | ModelFault:
        """Usage is told before the reply is recorded: a kill in between means that it really is paid for again."""
        answer = model(state)
        _say(Line(usage=answer.usage))
        return answer

    limits = Limits(**{"max_steps": _MAX_STEPS, **job.limits})
    stop = Loop(metered, tools, system=system, limits=limits, on_step=_announce).run(checkpoint, state).stop
    assert stop is not None
    return stop


def _resume(checkpoint: Path, snapshots: Snapshots, tree: str | None) -> State | None:
    """The recorded run, with the workspace as its last step left it; None if there is none that fits the workspace."""
    try:
        state = latest(checkpoint)
    except Refusal:  # damaged, or written by another version
        return None
    if state is None or tree is None:
        return None
    # After a kill the runner puts back the tree that a call began with, which is one of those that we have seen.
    seen = {event.changed.get(TREE) for event in state.history if isinstance(event, ToolResult)}
    if tree not in seen | {state.data[_BASE]} or not snapshots.restore(tree, state.data[TREE]):
        _say(Line(action="the workspace has changed, so starting afresh"))
        return None
    _say(Line(action=f"going on from step {state.steps}"))
    return state


def _announce(state: State) -> None:
    if state.stop:
        return
    if state.fault:
        _say(Line(action=f"trying again after {state.fault.text}"))
    elif not state.pending:
        _say(Line(action=f"step {state.steps + 1}: waiting for the model"))
    elif state.phase.startswith("running"):
        _say(Line(action=f"{state.pending[0].name} {state.pending[0].arguments[:200]}"))


def _closing(stop: Stop) -> Line:
    outcome = _OUTCOMES.get(stop.reason, "cut_short")
    resets_at = None if stop.retry_after is None else time.time() + stop.retry_after
    return Line(outcome=outcome, message=stop.text, resets_at=resets_at)


def _say(line: Line) -> None:
    os.write(1, msgspec.json.encode(line) + b"\n")
