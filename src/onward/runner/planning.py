"""`onward plan`: an agent drafts the items; Onward validates them, and commits them with the goal."""

import json
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from onward.agents import agent_for
from onward.core.guards import over_budget
from onward.core.values import Usage
from onward.errors import redact
from onward.plans import Plan, draft_plan, read_plan
from onward.refusal import Refusal
from onward.runner import calls, checkout, invoke, preflight, prompt, reading, recovery, words
from onward.runner.config import Settings
from onward.runner.processes import Cancelled
from onward.runner.site import Site
from onward.runner.spaces import Spaces, give_back
from onward.runner.workspace import Workspace
from onward.store.flight import Activity
from onward.store.memory import text_of
from onward.store.project import REPORT, Project
from onward.store.shelf import LEFTOVERS, way_back

DRAFTS = 3
LONGEST_SOURCE = 400_000


def _target(project: Project, settings: Settings, source: Path | None, add: bool) -> tuple[str, Plan | None]:
    """The file to write, and the plan that is there to add to."""
    files = reading.on_disk(project.top)
    if add:
        path = reading.plan_path(project, settings)
        preflight.require_writable(plan := reading.plan_in(files, path, settings), path)
        return path, plan
    path = reading.plan_path(project, settings.but(plan=settings.plan or "features.json"))
    others = (
        []
        if settings.plan
        else [found for found in reading.plans_in(project.folder) if found != source and found.suffix != ".jsonl"]
    )
    if taken := ([project.top / path] if (project.top / path).exists() else others):
        raise Refusal(
            f"{taken[0].relative_to(project.top)} exists, and a plan is never overwritten. "
            "Append to it with --add, or name a new file with --plan."
        )
    if not path.endswith(".json"):
        raise Refusal(f"a new plan is JSON, so give {path} a name that ends in .json.")
    return path, None


def plan(
    project: Project, flags: Mapping[str, Any], goal: str, source: Path | None, add: bool, say: Callable[[str], None]
) -> tuple[str, Plan]:
    with recovery.holding(project, say) as site:
        checkout.require_ready(project)
        if (branch := project.branch()) is None:
            raise Refusal("HEAD is detached, so the plan would be on no branch. Switch to one.")
        settings = reading.settings_in(project, reading.on_disk(project.top), flags).but(
            worktree=False, jobs=1, cluster=None
        )
        path, existing = _target(project, settings, source and source.resolve(), add)
        preflight.require_agent(settings, site.env)
        for note in preflight.prepare_agent(project, settings, settings.ladder[-1]):
            say(note)
        text = text_of(source.read_bytes()) if source else ""
        if len(text) > LONGEST_SOURCE:
            raise Refusal(
                f"{source} is too long for one prompt. Split it into parts of under {LONGEST_SOURCE:,} characters."
            )
        goal_file = project.top / project.own("goal.md")
        old_goal = text_of(goal_file.read_bytes()).strip() if goal_file.is_file() else ""
        goal = redact(goal, site.secrets)
        if project.tip(branch) is None:  # a workspace needs a commit to return to
            goal_file.parent.mkdir(exist_ok=True)
            goal_file.touch()
            checkout.commit_paths(project, None, [project.own("goal.md")], "Start the project")
        spaces = Spaces(site, settings, branch, path)
        try:
            data = _draft(site, settings, spaces.adopt(), existing, goal=goal or old_goal, source=text)
        finally:
            spaces.release()
        (project.top / path).parent.mkdir(parents=True, exist_ok=True)
        (project.top / path).write_bytes(data)
        paths = [path]
        if goal not in old_goal:  # only now, so that a goal that is given up leaves no trace
            goal_file.write_text(f"{old_goal}\n\n{goal}".strip() + "\n", "utf-8", "replace")
            paths.append(project.own("goal.md"))
        checkout.commit_paths(project, project.tip(branch), paths, "Add to the plan" if add else "Add the plan")
        return path, read_plan(data, path)


def _draft(site: Site, settings: Settings, space: Workspace, existing: Plan | None, **values: str) -> bytes:
    rung, limits, fault, spent = settings.ladder[-1], settings.limits, "", Usage()
    known = [f"{item.id}: {item.title[:100]}" for item in existing.items[-200:]] if existing else []
    for number in range(1, DRAFTS + 1):
        logs, began = site.shelf.logs / f"{int(time.time()):x}-plan.{number}", time.time()
        logs.parent.mkdir(parents=True, exist_ok=True)
        text = prompt.render(site.project, reading.on_disk(space.root), "plan", existing=known, fault=fault, **values)
        invoke.log_file(logs, "prompt").write_text(redact(text, site.secrets), "utf-8", "replace")
        calls.clear_run_folder(space.folder)
        env = {**site.env, "ONWARD_ITEM": "", "ONWARD_ATTEMPT": str(number)}
        request = calls.request_for(settings, rung, "plan", space.folder, logs, env, budget=limits.max_cost)
        site.say(f"{rung.label} is drafting the plan" if number == 1 else f"The draft was refused, so again: {fault}")
        activity = Activity(None, "planning", began, began)
        reply, ended = invoke.invoke(
            site.processes, agent_for(rung.agent), request, logs, limits.attempt_timeout, limits.idle_timeout, activity
        )
        raw = invoke.read_report(space.folder / REPORT)
        reply = invoke.with_report(reply, raw, site.secrets)
        space.capture(LEFTOVERS, began)
        if ref := give_back(space, LEFTOVERS, "a planner's changes"):
            site.say(f"The planner changed files, which does not count. {way_back(ref)}")
        if ended.cancelled:
            site.say("Interrupted, so no plan was written")
            raise Cancelled
        if cost := words.spent(reply.usage):
            site.say(f"That took {cost}")
        if "items" not in raw and (question := invoke.report_of(raw, site.secrets).question):
            raise Refusal(f"the agent asks: {question}\nPut the answer in the goal, and run `onward plan` again.")
        if "items" not in raw and reply.outcome not in ("finished", "cut_short"):
            raise Refusal(f"the agent gave no plan ({reply.outcome.replace('_', ' ')}): {reply.message}")
        try:
            return draft_plan(json.loads(redact(json.dumps(raw.get("items")), site.secrets)), existing)
        except Refusal as error:
            fault = str(error)
        if stop := over_budget(limits, spent := spent + reply.usage):
            site.say(f"Stopped ({stop.reason}): {stop.detail}, and the last draft was refused: {fault}")
            raise SystemExit(stop.exit_code)
    raise Refusal(f"{DRAFTS} drafts in a row were refused, and no plan was written. The last: {fault}")
