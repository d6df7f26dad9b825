"""What a command has once it holds the checkout's lock."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from onward.runner.processes import Processes
from onward.store.flight import Activity
from onward.store.project import Project
from onward.store.shelf import Shelf


@dataclass
class Site:
    project: Project
    processes: Processes
    shelf: Shelf
    env: Mapping[str, str]  # for agents, checks and hooks: tagged, and with no stray GIT_ variables
    secrets: tuple[str, ...]
    say: Callable[[str], None]
    activities: dict[str, Activity] = field(default_factory=dict)
    signal: int | None = None
