"""Finds the items in a tree of values, by its structure."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from onward.plans.document import Document, Record, Route
from onward.plans.keys import Keys, keys_of
from onward.plans.source import MAX_ITEMS
from onward.plans.words import STATES, plain, shown

# Endings of the names of lists that hold work, the most telling first.
_WORK = (
    *("tasks", "stories", "features", "featurelist", "tasklist", "items", "todos", "todo", "issues", "tickets"),
    *("backlog", "bugs", "fixes", "tareas", "tarefas", "funcionalidades", "historias"),
)
_GROUPS = ("phases", "milestones", "epics")
_MAYBE_WORK = ("requirements", "steps", "plan", "tests", "testcases", "checklist", *_GROUPS)
_NOT_WORK = re.compile(
    r"questions|risks|decisions|history|(?<!back)logs?$|sessions|blockers|knownissues|nongoals|outofscope|criteria|gates"
    r"|^meta|schema|template|example|legend|^rules$|^definitions$|dependencies|metrics|personas"
)
_TOO_MANY = f"the plan has more than {MAX_ITEMS:,} items. Split it"


class Entry(msgspec.Struct):
    """A record, and where it is."""

    route: Route
    record: Record
    keys: Keys
    groups: tuple["Entry", ...] = ()  # the phases or epics around it, outermost first


class _List(msgspec.Struct):
    name: str  # as `plain` spells it; empty for the root
    entries: list[Entry]
    strays: list[Route]  # members that are not records


def find_entries(document: Document) -> tuple[list[Entry], str]:
    """The plan's items in file order, and a remark on what was left out."""
    root, remark = document.root, ""
    route: Route = ()
    if isinstance(root, dict) and isinstance(master := root.get("master"), dict) and master.get("tasks"):
        # Taskmaster's tags are rival versions of the list, and master is the one it reads by default.
        if others := [shown(tag) for tag, value in root.items() if tag != "master" and "tasks" in _as_record(value)]:
            remark = f"; tags not read: {', '.join(others)}"
        root, route = master, ("master",)
    lists = list(_Walk(document).lists(root, route, "", ()))
    chosen = _choose(lists)
    if not chosen:
        raise document.source.refusal(_why_not(root))
    for found in chosen:
        for stray in found.strays:
            raise document.refusal("this entry is not an object. Give it a description and a done flag", stray)
    entries = [entry for found in chosen for entry in found.entries]
    if len(entries) > MAX_ITEMS:
        raise document.source.refusal(_TOO_MANY)
    if (rank := _rank(name := chosen[0].name)) and not _flag_keys(entries):
        for rival in lists:
            if rival.name != name and _rank(rival.name) == rank and _is_work(rival.name, rival.entries):
                message = 'either of two lists could be the plan. Add "passes": false to each item that is to be done'
                raise document.refusal(message, rival.entries[0].route)
    return entries, remark


class _Walk:
    def __init__(self, document: Document) -> None:
        self.document = document

    def lists(self, node: Any, route: Route, name: str, groups: tuple[Entry, ...]) -> Iterator[_List]:
        """Every list of records that could be the plan. A mapping from ids to records counts as a list."""
        if isinstance(node, list):
            yield from self._members(list(enumerate(node)), route, name, groups)
        elif isinstance(node, dict) and _is_keyed(node, name):
            members = [(key, value) for key, value in node.items() if isinstance(value, dict)]
            yield from self._members(members, route, name, groups)
        elif isinstance(node, dict):
            if route and any(_rank(plain(key)) for key in node):
                groups = (*groups, Entry(route, node, keys_of(tuple(node))))
            yield from self._below(node, route, name, groups)

    def _below(self, record: Record, route: Route, name: str, groups: tuple[Entry, ...]) -> Iterator[_List]:
        for key, value in record.items():
            if not value or not isinstance(value, list | dict):
                continue
            own = plain(key)
            # features: {"login": [...], "search": [...]}, or tasks: {"todo": [...], "done": [...]}
            inherits = _rank(name) > 0 and (not _rank(own) or own in STATES)
            if inherits or not _NOT_WORK.search(own):
                yield from self.lists(value, (*route, key), name if inherits else own, groups)

    def _members(
        self, members: list[tuple[Any, Any]], route: Route, name: str, groups: tuple[Entry, ...]
    ) -> Iterator[_List]:
        if len(members) > MAX_ITEMS and (not name or _rank(name)):
            raise self.document.source.refusal(_TOO_MANY)
        entries = [
            Entry((*route, step), value, keys_of(tuple(value)), groups)
            for step, value in members
            if type(value) is dict
        ]
        strays = [(*route, step) for step, value in members if type(value) is not dict]
        if not entries:
            for step, value in members:
                if type(value) is list and value:
                    yield from self.lists(value, (*route, step), name, groups)
            return
        flagged = _flag_keys(entries)
        if _is_named(name) or (not name and "passes" in flagged):
            used: set[str] = set().union(*(entry.record for entry in entries))
            nesting = {key for key in used if _is_named(plain(key)) and plain(key) != "subtasks"}
            parents = [entry for entry in entries if any(map(entry.record.get, nesting))] if nesting else []
            if not parents or _flag_keys(parents):
                yield _List(name, entries, strays)  # what these hold is their detail
                return
            flagged = set()
        below = [list(self._below(entry.record, entry.route, "", (*groups, entry))) for entry in entries]
        inner = _choose([found for lists in below for found in lists if _holds_items(found, name)])
        if not inner or (flagged and not any(_flag_keys(found.entries) for found in inner)):
            yield _List(name, entries, strays)
            return
        taken, kin = {id(found) for found in inner}, {found.name for found in inner}
        for entry, lists in zip(entries, below, strict=True):
            if own := [found for found in lists if id(found) in taken]:
                yield from own
            elif entry.keys.text and (
                _is_named(name) or (entry.keys.flags and kin.isdisjoint(map(plain, entry.record)))
            ):
                yield _List(inner[0].name, [entry], [])  # not yet broken down, so an item itself


def _holds_items(found: _List, outer: str) -> bool:
    """Whether a list inside a record makes that record a group, and is not merely its steps."""
    if found.name == "subtasks":
        return outer.endswith(_GROUPS)
    return _is_named(found.name) or (not _is_named(outer) and bool(_flag_keys(found.entries)))


def _is_keyed(node: Record, name: str) -> bool:
    records = [value for value in node.values() if isinstance(value, dict)]
    if not records or any(_is_named(plain(key)) and key.isalpha() for key in node if not _rank(name)):
        return False
    keys = [keys_of(tuple(record)) for record in islice(records, 50)]
    if _rank(name):
        return len(records) == len(node) and any(own.text or own.flags for own in keys)
    return all(own.text and own.flags for own in keys) and not any(isinstance(value, list) for value in node.values())


def _choose(lists: list[_List]) -> list[_List]:
    """The lists with the best claim to be the plan. Adding a flag to an item never changes the choice."""
    entries: dict[str, list[Entry]] = {}
    for found in lists:
        entries.setdefault(found.name, []).extend(found.entries)
    flags = {name: _flag_keys(own) for name, own in entries.items() if _is_work(name, own)}
    if not flags:
        return []

    def claim(name: str) -> tuple[bool, bool, bool, int]:
        named = _is_named(name)
        return named and bool(flags[name]), named or "passes" in flags[name], bool(flags[name]), _rank(name)

    best = max(flags, key=claim)
    names = {best} | {
        name
        for name, own in flags.items()
        if own & flags[best] and ("passes" in own or _is_named(name) or not _rank(best))
    }
    return [found for found in lists if found.name in names]


def _is_work(name: str, entries: list[Entry]) -> bool:
    """Data such as feature masks, editor tasks and lists of people has the same outline as a plan."""
    for entry in entries:
        keys, keyed = entry.keys, isinstance(entry.route[-1], str)
        if keys.flags and (keys.text or (_rank(name) and keyed) or (keys.switches and (keys.id or keys.details))):
            return True
        if "passes" in keys.flags and any(isinstance(value, str) for value in entry.record.values()):
            return True
        if keys.text and (not name or _rank(name)):
            if keys.check or keys.details or (name and (keys.depends_on or keys.priority)):
                return True
            if keys.id and (keys.body or name):
                return True
            if _rank(name) > _rank("features") and (keys.body or "title" in keys.title or len(entry.record) == 1):
                return True
    return False


def _flag_keys(entries: list[Entry]) -> set[str]:
    return {plain(flags[0]) for flags in {entry.keys.flags for entry in entries} if flags}


def _is_named(name: str) -> bool:
    return name.endswith(_WORK)


def _rank(name: str) -> int:
    """How surely a list of this name holds work: 0 if the name says nothing."""
    endings = _WORK + _MAYBE_WORK
    if not name.endswith(endings):
        return 0
    return next(len(endings) - index for index, ending in enumerate(endings) if name.endswith(ending))


def _as_record(value: object) -> Record:
    return value if isinstance(value, dict) else {}


def _why_not(root: object) -> str:
    outer = _as_record(root)
    named = [
        value
        for record in (outer, _as_record(outer.get("master")))
        for key, value in record.items()
        if _rank(plain(key))
    ]
    if root == [] or (named and not any(named)):
        return "the plan has no items. Add one, or draft some: onward plan GOAL"
    return (
        'this is not a plan: it has no list of items such as {"description": "...", "passes": false}.'
        " Name the plan with --plan, or draft one from this file: onward plan --from FILE"
    )
