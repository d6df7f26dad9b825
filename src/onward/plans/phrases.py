"""What the lines of a Markdown plan say: labels, tags, `key: value` lines, and the sense of a heading."""

import re
from functools import lru_cache
from typing import NamedTuple

from onward.plans.outline import BOX, Outline, Span
from onward.plans.words import plain, priority_of

_NUMBER = r"\d{1,6}(?:\.\d{1,6})*[a-z]?"
_CODE = rf"[A-Z]{{1,8}}(?:-[A-Z]{{1,8}})?[-_]?{_NUMBER}"
_NOUN = r"(?i:task|story|user story|iteration|feature|ticket|item|step|tarea|tarefa)"
_LABEL = re.compile(
    rf"(?:{_NOUN}\s+#?(?P<noun>{_CODE}|{_NUMBER})(?:\s*[:.)]|\s+[-–—]|$|(?=\s+[A-Z\[(]))"
    rf"|\[(?!P\d\]|US\d\d?\])(?P<bracketed>{_CODE})\](?!\():?"
    rf"|(?!P\d\b)(?P<code>{_CODE})(?:\s*:|\.(?=\s)|\s+[-–—](?=\s))"
    rf"|(?P<bare>(?:T-?|US-|TASK-|[A-Z]{{1,8}}-?0|\d{{1,6}}\.){_NUMBER})(?=\s|$)"
    rf"|(?P<number>{_NUMBER})[.):](?=\s))\s*"
)
_TASK = re.compile(r"(?i:task|story|user story|iteration|ticket|tarea|tarefa)|\[?(?:T\d|[A-Z]+-|[A-Z]+0\d)")
_TAGS = re.compile(r"(?:\[(?:P\d?|US\d+)\]\s*)+")
_FIELD = re.compile(r"\s*(?:[-*+>]\s+)?([*_`]{0,2})([A-Za-z][\w -]{0,30}?)[*_`]{0,2}:(?:[*_]{1,2}(?=\s|$))?(?:\s+|$)")
_NEXT_FIELD = re.compile(r" [|·](?= +\*\*)")
_REFERENCE = re.compile(rf"(?:{_NOUN}s?\s+)?#?({_CODE}|{_NUMBER})")
_INLINE_NEEDS = re.compile(r"\((?:depends on|blocked by|after|needs|requires):?\s([^)]{1,300})\)", re.IGNORECASE)
_QUOTED = re.compile(r"`([^`]+)`")

_LEAD = r"^[\W\d_]*(?:phase \w+\W+)?"
CRITERIA = re.compile(
    _LEAD + r"(?:(?:(?:\w+ ){0,2}(?:acceptance|success|exit|completion|done|test|quality|v\w+ation) )?criteria"
    r"|acceptance(?=\W*$)|definition of done|done when|(?:automated|manual) verification"
    r"|crit[eé]rios de \w+)\W*(?:\(.*)?$",
    re.IGNORECASE,
)
NOT_WORK = re.compile(
    r"^[\W\d_]*(?:(?:\w+ ){0,2}legend|(?:task |item |checklist )?(?:format|template)|example|how to use.*|non-goals"
    r"|open questions|validation checklist)\W*(?::.*)?$",
    re.IGNORECASE,
)
SET_ASIDE = re.compile(
    _LEAD + r"(?:blocked|deferred|cancell?ed|skipped|on hold|won.?t (?:do|fix)|out of scope|icebox|dropped)"
    r"(?: (?:tasks|items|work))?\W*(?:[(/].*)?$|[(\[](?:blocked|deferred|cancell?ed|skipped)\b[^)\]]{0,200}[)\]]"
    r"|^~~.*~~(?:\s+[-–—(].*)?$",
    re.IGNORECASE,
)
OPTIONAL = re.compile(
    _LEAD + r"(?:optional|nice[ -]to[ -]haves?|stretch(?: goals?)?|future(?: \w+)?|someday)\W*(?:[:(/].*)?$"
    r"|[(\[](?:optional|stretch)[)\]]",
    re.IGNORECASE,
)
OPTIONAL_HEADING = re.compile(_LEAD + r"optional\b", re.IGNORECASE)
MAY_QUALIFY = re.compile(r"[(\[~]|^\W*optional\W*:", re.IGNORECASE)  # else a box is spared the patterns above
MORE_WORK = re.compile(r"(?i)\b(?:backlog|to-?do|tasks|bugs|fixes|remaining|follow-?ups?|added|phase|milestone)\b")
ALMOST_A_BOX = re.compile(  # an open one, in a list: quoted, escaped, after a label, or with another mark
    r"[\s>\u200b]*+(?:[-*+•]|\d{1,9}[.)])\s++(?:[\w*.:-]{1,20}+\s)?(?:\\?\[ \\?\]|[☐⬜]|\[(?i:o|wip|to ?do)\])\s(.+)"
)
TICKED_HEADING = re.compile(
    r"\s?(?:✅|✔\ufe0f?|✓)(?: ?(?i:done|completed?)\b)?"
    r"|\s?[(\[](?i:done|completed?)[)\]]| [-–—] (?:DONE|COMPLETED?)$"
)
_PRIORITY = re.compile(r"\b(\w+)[ -]priority\b|\bpriority:? *(\w+)|(?<![\w-])(P\d)\b", re.IGNORECASE)


class Labelled(NamedTuple):
    label: str | None
    title: str
    parallel: bool  # spec-kit's [P]
    names_a_task: bool  # `Task 3:` or `US-003`, not `3.` or `M1:`


class Field(NamedTuple):
    name: str
    value: str
    span: Span
    line: int


def labelled(text: str) -> Labelled:
    """Split `**T012** [P] Sum the rows` into its label, its tags and its title."""
    if "*" in text or "~" in text:
        text = re.sub(r"(`[^`]*`)|(?<![\w/*])\*\*(?=[^\s/*])|(?<=[^\s/*])\*\*(?![\w/*])|~~", r"\1", text)
    found = _LABEL.match(text)
    rest = text[found.end() :] if found else text
    tags = _TAGS.match(rest)
    title = (rest[tags.end() :] if tags else rest) or text
    label = found[found.lastgroup] if found and found.lastgroup else None
    return Labelled(label, title, bool(tags and "[P]" in tags[0]), bool(label and _TASK.match(text)))


def fields(outline: Outline, start: int, end: int) -> list[Field]:
    """The `key: value` lines in a range. Bold keys may share a line: `**Size:** S | **Status:** Done`."""
    found = []
    for number in range(start, end):
        line, column = outline.lines[number], 0
        while ":" in line and number not in outline.hidden and (field := _FIELD.match(line, column)):
            more = _NEXT_FIELD.search(line, field.end())
            value = line[field.end() : more.start() if more else None].rstrip()
            if field[1] and field[0].count(field[1]) == 1:  # `_Requirements: 1.1_`
                value = value.removesuffix(field[1])
            at = outline.starts[number] + field.end()
            found.append(Field(field[2], value, Span(at, at + len(value)), number))
            if not more:
                break
            column = more.end()
    return found


def commands_of(outline: Outline, field: Field) -> tuple[list[str], bool]:
    """A field's commands, on its line or below it, and whether they are marked as code."""
    if not field.value:
        return commands_below(outline, field.line), True
    quoted = re.fullmatch(r"(`+) ?(.+?) ?\1", field.value)
    if quoted and quoted[1] not in quoted[2]:
        return [quoted[2]], True
    if field.value.startswith("`"):  # commands with remarks between them
        return _QUOTED.findall(field.value), False
    return [field.value], False


def commands_below(outline: Outline, line: int) -> list[str]:
    """The code block, or the list of code spans, that follows a line."""
    commands: list[str] = []
    for number in range(line + 1, len(outline.lines)):
        text = outline.lines[number].strip()
        if not commands and (fence := outline.fences.get(number)):
            script = [own.strip() for own in outline.lines[fence.start : fence.end] if own.strip()]
            return ["\n".join(["set -e", *script])] if len(script) > 1 else script
        if found := re.match(r"[-*+]\s+(?:[\w ]+:\s+)?`([^`]+)`(?:\s+[-–—(].*)?$", text):
            commands.append(found[1])
        elif text or commands:
            break
    return commands


def needs(field: Field) -> tuple[list[str], list[str]]:
    """What a dependency line names for certain, and what it may name in prose."""
    parts = [part.strip(" `\"'*.") for part in re.split(r",|;|\band\b", field.value.strip("[]"))]
    if field.name.lower() == "depends_on":
        return parts, []
    labels = [found[1] for part in parts if (found := _REFERENCE.fullmatch(part))]
    return labels, [*parts, *_references(field.value)]


def inline_needs(text: str) -> list[str]:
    return [label for found in _INLINE_NEEDS.findall(text) for label in _references(found)]


def _references(prose: str) -> list[str]:
    """Labels in running text. A bare number there is as likely a version as a task."""
    return [found[1] for found in _REFERENCE.finditer(prose) if not found[0][0].isdigit() or found[0] == prose]


@lru_cache(maxsize=1024)
def priority_in(heading: str) -> float | None:
    found = _PRIORITY.search(heading)
    return priority_of(found[found.lastindex or 0]) if found else None


def without_box(line: str) -> str:
    return line[found.end() :] if (found := BOX.match(line)) else line


def is_named(field: Field, *names: str) -> bool:
    return plain(field.name) in names


def untick(heading: str) -> str:
    return TICKED_HEADING.sub("", heading).strip()
