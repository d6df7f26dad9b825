"""Reads a record's done flag, and chooses the file's own word for a new one."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property

from onward.core.values import Flag
from onward.plans.document import Document
from onward.plans.keys import keys_of
from onward.plans.shape import Entry
from onward.plans.words import FRESH, PAIRS, STATES, near, plain, shown, state_of

_SYNONYMS = frozenset({"done", "completed", "complete", "isdone", "iscompleted", "iscomplete", "finished"})
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Flags:
    """One key decides whether an item is done: `passes` before its synonyms, and those before `status`.

    The others can only set an open item aside, since Onward never updates them.
    """

    def __init__(self, document: Document, entries: list[Entry]) -> None:
        self._document, self._entries = document, entries

    def read(self, entry: Entry) -> Flag:
        record, keys = entry.record, entry.keys
        if keys.twice:
            first, second = keys.twice
            raise self._document.refusal(f"both {first!r} and {second!r} are given. Remove one", (*entry.route, second))
        if len(keys.flags) == 1:
            flag = self._state(entry, keys.flags[0])
        elif deciding := _deciding(entry):
            flag = self._state(entry, deciding[0])
            for other in deciding[1:]:
                if self._state(entry, other) != flag:
                    message = f"{deciding[0]!r} and {other!r} disagree on whether this item is done. Correct one"
                    raise self._document.refusal(message, (*entry.route, other))
        else:
            filed = entry.route[1:] and plain(str(entry.route[-2])) in _SYNONYMS  # in a list named `done`
            flag = "done" if filed or _parts_are_done(entry) else "open"
        if flag == "open" and (keys.holds or keys.status or entry.groups):
            if any(_meaning(record[key]) == "done" for key in keys.holds):
                return "skipped"
            for holder in (entry, *entry.groups):
                if any(_meaning(holder.record[key]) == "skipped" for key in holder.keys.status):
                    return "skipped"
        return flag

    def _state(self, entry: Entry, key: str) -> Flag:
        value = entry.record[key]
        if value is False:
            return "open"
        if flag := _meaning(value):
            return flag
        if key in entry.keys.switches:
            if isinstance(value, str) and _DATE.match(value):
                return "done"
            fix = "Write true or false"
        elif isinstance(value, str) and value in self._declared:
            return "open"  # a stage of the file's own workflow
        else:
            fix = f"{near(str(value).lower(), STATES)} Use a word such as pending, done or cancelled".lstrip()
        message = f"{key} is {shown(value)}, which does not say whether the item is done. {fix}"
        raise self._document.refusal(message, (*entry.route, key))

    @cached_property
    def _declared(self) -> list[str]:
        """The status words that the file lists for itself, if one of them means done."""
        words = list(_declared(self._document.root, 3))
        return words if any(state_of(word) == "done" for word in words) else []

    @cached_property
    def usual_key(self) -> str:
        used = Counter(entry.keys.flags[0] for entry in self._entries if entry.keys.flags)
        return used.most_common(1)[0][0] if used else self._document.default_flag

    def changes(self, entry: Entry, done: bool) -> dict[str, object]:
        """The keys to write, with their values."""
        keys = _deciding(entry) or [self.usual_key]
        return {key: self.value(key, done, entry.record.get(key)) for key in keys}

    def value(self, key: str, done: bool, old: object = None) -> object:
        """How this file says done, or not done, under `key`."""
        if isinstance(old, bool):
            return done
        used = [value for entry in self._entries if isinstance(value := entry.record.get(key), str | int)]
        if old is None or old == "":
            old = next((value for value in used if value != ""), "pending" if keys_of((key,)).status else False)
        if not isinstance(old, str):
            return int(done) if type(old) is int else done
        if _DATE.match(old) or (old.lower() not in ("true", "false") and any(isinstance(own, bool) for own in used)):
            return done
        return word_for(done, old, [value for value in used if isinstance(value, str)], self._declared)


def word_for(done: bool, old: str, used: list[str], declared: Iterable[str] = ()) -> str:
    """The commonest fitting word in the file, or else the usual partner of the `old` one, in its letter case."""
    for word in [*(word for word, _ in Counter(used).most_common()), *declared]:
        bare = plain(word) or word
        if STATES.get(bare) == "done" if done else bare in FRESH:
            return word
    bare = plain(old) or old
    word = next((pair[done] for pair in PAIRS if pair[not done] == bare), PAIRS[0][done])
    return word.upper() if old.isupper() else word.capitalize() if old[:1].isupper() else word


def _meaning(value: object) -> Flag | None:
    if isinstance(value, str):
        return state_of(value)
    return "open" if value is None or value == 0 else "done" if value == 1 else None


def _deciding(entry: Entry) -> list[str]:
    """The key that decides, and after it any that can only mean the same."""
    flags = entry.keys.flags
    if (
        entry.keys.status and flags[0] != "passes"
    ):  # `completed` next to a status may be a date, `verified` a later step
        flags = tuple(
            key
            for key in flags
            if key in entry.keys.status
            or plain(key).startswith("pass")
            or (plain(key) in _SYNONYMS and isinstance(entry.record[key], bool))
        )
    if flags and plain(flags[0]) in _SYNONYMS:
        return [key for key in flags if plain(key) in _SYNONYMS]
    return list(flags[:1])


def _parts_are_done(entry: Entry) -> bool:
    """An item with no flag is done when its subtasks or criteria all say that they are."""
    parts = [
        part
        for key in entry.keys.details
        for part in (entry.record[key] if isinstance(entry.record[key], list) else [entry.record[key]])
        if isinstance(part, dict)
    ]
    return bool(parts) and all(
        (flags := keys_of(tuple(part)).flags) and _meaning(part[flags[0]]) == "done" for part in parts
    )


def _declared(node: object, depth: int) -> Iterator[str]:
    if depth and isinstance(node, dict):
        for key, value in node.items():
            if re.search("status|states|legend|estados", plain(key)) and isinstance(value, list | dict):
                yield from (word for word in value if isinstance(word, str))
            yield from _declared(value, depth - 1)
