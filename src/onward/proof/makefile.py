"""A Makefile (or justfile) as a list of rules and assignments, so that some can be put back and the rest kept."""

import re
from collections.abc import Collection
from typing import NamedTuple

NAMES = ("GNUmakefile", "makefile", "Makefile", "justfile", "Justfile")
# They change how every recipe runs.
SPECIAL = {"SHELL", ".SHELLFLAGS", "MAKEFLAGS", ".IGNORE", ".ONESHELL", "PATH", "PYTEST_ADDOPTS", "NODE_OPTIONS"}

_ENTRY = re.compile(r"(?:\\\n|.)*\n(?:(?:\n|#.*\n)*[ \t]+\S(?:\\\n|.)*\n)*")
_ASSIGNMENT = re.compile(r"(?:(?:export|override) +)*([\w.]+)\s*[:?+!]*=\s*(.*)", re.S)
_RULE = re.compile(r"([^\s:#=][^:#=\n]*)::?((?:\\\n|[^;\n])*);?(.*)", re.S)
_VARIABLE = re.compile(r"\$[({](\w+)[)}]")


class Entry(NamedTuple):
    text: str
    names: tuple[str, ...] = ()  # the targets, or the variable
    needs: tuple[str, ...] = ()
    recipe: str = ""
    value: str | None = None


def entries(text: str) -> list[Entry]:
    found = []
    for part in _ENTRY.findall(text if text.endswith("\n") else text + "\n"):
        if match := _ASSIGNMENT.match(part):
            found.append(Entry(part, (match[1],), value=match[2].strip()))
        elif match := _RULE.match(part):
            found.append(Entry(part, tuple(match[1].split()), tuple(match[2].split()), match[3]))
        else:
            found.append(Entry(part))
    return found


def default_target(makefile: list[Entry]) -> list[str]:
    chosen = [entry.value for entry in makefile if entry.names == (".DEFAULT_GOAL",) and entry.value]
    rules = [entry.names[0] for entry in makefile if entry.names and entry.value is None and entry.text[0] != "."]
    return chosen[-1:] or rules[:1]


def recipe(makefile: list[Entry], target: str) -> str:
    return "\n".join(entry.recipe for entry in makefile if target in entry.names)


def expand(makefile: list[Entry], text: str) -> str:
    """A recipe as the shell gets it. A line whose failure make ignores ends in `|| true`."""
    values = {"MAKE": "make"} | {entry.names[0]: entry.value for entry in makefile if entry.value is not None}
    for _ in range(3):
        text = _VARIABLE.sub(lambda match: values.get(match[1], "")[:1000], text)
    text = re.sub(r"(?m)^\s*@?-(\S.*)", r"\1 || true", text.replace("\\\n", " "))
    return re.sub(r"(?m)^\s*[@+]+", "", text).replace("$$", "$")


def variables(text: str) -> set[str]:
    return set(_VARIABLE.findall(text))


def put_back(old: str, new: str, names: Collection[str]) -> str:
    """`new`, with the rules and variables of these names as `old` has them."""

    def held(entry: Entry) -> bool:
        return any(name in names for name in entry.names)

    waiting = [entry for entry in entries(old) if held(entry)]
    if waiting == [entry for entry in entries(new) if held(entry)]:
        return new
    parts = []
    for entry in entries(new):
        if not held(entry):
            parts.append(entry.text)
        elif twin := next((other for other in waiting if other.names == entry.names), None):
            waiting.remove(twin)
            parts.append(twin.text)
    return "".join(parts + [entry.text for entry in waiting])
