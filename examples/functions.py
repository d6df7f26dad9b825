"""Run a plan with Python functions as the agent and the check, then step through what the core decided."""

import json
import subprocess
import tempfile
from pathlib import Path

import onward


def agent(call: onward.AgentCall) -> dict[str, str]:
    """A real one would hand `call.prompt` to a model. This one is wrong until the prompt holds the error."""
    (call.workspace / "greeting.txt").write_text("hello" if "found 'hullo'" in call.prompt else "hullo")
    return {"summary": f"Wrote the greeting, on attempt {call.attempt}"}


def check(item: str | None, workspace: Path) -> None:
    found = (workspace / "greeting.txt").read_text()
    assert found == "hello", f"found {found!r}"


with tempfile.TemporaryDirectory() as folder:
    setup = "git init -q && git config user.name Example && git config user.email example@example.org"
    subprocess.run(setup, shell=True, cwd=folder, check=True)
    plan = [{"id": "greet", "description": "Write a greeting to greeting.txt", "passes": False}]
    Path(folder, "features.json").write_text(json.dumps(plan))

    result = onward.run(folder=folder, agent=agent, item_check=check, max_attempts=3)
    print(result.reason, onward.status(result.state)["items"])

    state = onward.load(folder=folder, upto=0)
    for event in onward.events(folder=folder):
        if hasattr(event, "step"):  # it records a decision
            print(str(onward.next_step(state))[:100])
        state = onward.turn(state, event)
