"""Finds plans by their usual names."""

import os
from fnmatch import fnmatchcase
from pathlib import Path

_USUAL = """
    features.json feature_list.json feature-list.json features_list.json prd.json tasks.json plan.json
    scripts/ralph/prd.json ralph/prd.json .ralph/prd.json plans/prd.json tasks/prd.json .agents/tasks/prd*.json
    .taskmaster/tasks/tasks.json tasks/tasks.json tasks.yaml tasks.yml features.yaml prd.yaml
    todo.md tasks.md plan.md fix_plan.md @fix_plan.md .ralph/fix_plan.md .ralph/@fix_plan.md implementation_plan.md
    specs/*/tasks.md .specify/specs/*/tasks.md .kiro/specs/*/tasks.md openspec/changes/*/tasks.md docs/plans/*.md
    .beads/issues.jsonl
"""


def find_plans(folder: Path) -> list[Path]:
    """The files under `folder` that have a usual name, in any letter case. None is opened."""
    listings: dict[Path, list[str]] = {}

    def names(parent: Path) -> list[str]:
        if parent not in listings:
            try:
                listings[parent] = sorted(path.name for path in parent.iterdir())
            except OSError:
                listings[parent] = []
        return listings[parent]

    found: list[Path] = []
    for pattern in _USUAL.split():
        paths = [folder]
        for part in pattern.split("/"):
            paths = [path / name for path in paths for name in names(path) if fnmatchcase(name.lower(), part)]
        found += filter(os.path.isfile, paths)
    return found
