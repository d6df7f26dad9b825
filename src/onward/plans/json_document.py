"""JSON as people save it: with comments, with trailing commas, or one record to a line."""

import json
import re
from collections import Counter
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from onward.plans.document import Document, Record, Route
from onward.plans.source import MAX_DEPTH, MAX_OBJECTS, MAX_VALUES, Edit, Source

_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*+|/\*.*?(?:\*/|\Z)|[\xa0\ufeff\x1a])", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[\]}}])", re.DOTALL)
_HALF_CHARACTER = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f][\da-f]{2})", re.IGNORECASE)
_GAP = re.compile(r"[\s,:]*")
_SPACE = re.compile(r"\s*")
_SKIPPER = json.JSONDecoder(strict=False)
_TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep. Flatten the plan"


class _Member(NamedTuple):
    key: str | int
    key_start: int
    key_end: int
    start: int
    end: int


class _RepeatedKey(Exception):
    pass


class JsonDocument(Document):
    """Parses a copy of the text in which all that is not JSON is blanked, so offsets hold for both."""

    syntax = "JSON"
    default_flag = "passes"

    def __init__(self, source: Source, text: str | None = None, *, lines: bool = False) -> None:
        self.source, self._lines = source, lines
        self._text = source.content if text is None else text
        self._starts: list[int] = []
        if self._text.count(",") > MAX_VALUES or self._text.count("{") + self._text.count("[") > MAX_OBJECTS:
            limit = f"{MAX_VALUES:,} values or {MAX_OBJECTS:,} objects and lists"
            raise source.refusal(f"the file holds more than {limit}. Split the plan")
        if "\\ud" in self._text or "\\uD" in self._text:  # half an emoji could be neither printed nor saved
            self._text = _HALF_CHARACTER.sub(lambda found: r"\ufffd" if found[1] else found[0], self._text)
        try:
            values = self._parse()
        except json.JSONDecodeError as error:
            raise source.refusal(f"broken JSON: {_explain(error)}", error.pos) from None
        except RecursionError:
            raise source.refusal(_TOO_DEEP) from None
        except (ValueError, ArithmeticError):
            raise source.refusal("a number is too long to read. Put it in quotes") from None
        self._lines = lines or len(values) != 1
        self.root = values if self._lines else values[0]
        if self._lines and text is None:
            self.syntax = "JSON Lines"
        level = values
        for _ in range(MAX_DEPTH + 1):
            level = [
                child
                for node in level
                for child in (node.values() if type(node) is dict else node if type(node) is list else ())
                if type(child) is dict or type(child) is list
            ]
        if level:
            raise source.refusal(_TOO_DEEP)

    def _parse(self) -> list[Any]:
        try:
            try:
                return self._values()
            except json.JSONDecodeError:
                for extra in (_COMMENT, _TRAILING_COMMA):
                    self._text = extra.sub(lambda found: " " * len(found[1]) if found[1] else found[0], self._text)
                return self._values()
        except _RepeatedKey as error:
            key = error.args[0]
            message = f"the key {key!r} is given twice in one object. Remove one, or restore a lost '}}, {{'"
            raise self.source.refusal(message, self._find_repeat(key)) from None

    def _values(self) -> list[Any]:
        decoder = json.JSONDecoder(object_pairs_hook=_record, parse_float=Decimal, strict=False)
        values: list[Any] = []
        self._starts, at = [], _past(_SPACE, self._text, 0)
        while at < len(self._text):
            if values and not self._lines and not (type(values[0]) is dict and self._text[at] == "{"):
                raise json.JSONDecodeError("Extra data", self._text, at)
            self._starts.append(at)
            value, at = decoder.raw_decode(self._text, at)
            values.append(value)
            at = _past(_SPACE, self._text, at)
        return values

    def _find_repeat(self, key: str) -> int | None:
        seen = [False]
        for token in re.finditer(rf"({_STRING})(\s*:)?|[{{}}]", self._text, re.DOTALL):
            if token[0] == "{":
                seen.append(False)
            elif token[0] == "}":
                seen.pop()
            elif token[2] and _SKIPPER.decode(token[1]) == key:
                if seen[-1]:
                    return token.start()
                seen[-1] = True
        return None

    def _members(self, start: int, until: str | None = None) -> list[_Member]:
        """The members of the object or array that opens at `start`. The end of member `until` is not looked for."""
        text, members = self._text, list[_Member]()
        at = _past(_SPACE, text, start + 1)
        while text[at] not in "]}":
            key, key_end = _SKIPPER.raw_decode(text, at) if text[start] == "{" else (len(members), at)
            value_start = _past(_GAP, text, key_end)
            end = value_start if key == until else _SKIPPER.raw_decode(text, value_start)[1]
            members.append(_Member(key, at, key_end, value_start, end))
            if key == until:
                break
            at = _past(_GAP, text, end)
        return members

    def offset(self, route: Route) -> int:
        at = self._starts[0]
        if self._lines and route:
            at, route = self._starts[int(route[0])], route[1:]
        for step in route:
            at = self._element(at, step) if isinstance(step, int) else self._members(at, until=step)[-1].start
        return at

    def _element(self, start: int, index: int) -> int:
        at = _past(_SPACE, self._text, start + 1)
        for _ in range(index):
            at = _past(_GAP, self._text, _SKIPPER.raw_decode(self._text, at)[1])
        return at

    def put(self, route: Route, key: str, value: object) -> Edit:
        members = self._members(self.offset(route))
        text = json.dumps(value, ensure_ascii=False)
        for member in members:
            if member.key == key:
                return Edit(member.start, member.end, text)
        last = members[-1]
        colon = ":" if last.start - last.key_end == 1 else ": "
        return Edit(last.end, last.end, f",{self._lead(last.key_start, colon[1:])}{json.dumps(key)}{colon}{text}")

    def extend(self, route: Route, records: list[Record]) -> Edit:
        if self._lines and not route:
            start, comma = self._starts[-1], ""
        else:
            start, comma = self._members(self.offset(route))[-1].start, ","
        end = _SKIPPER.raw_decode(self._text, start)[1]
        lead, inner = self._lead(start, " " if comma else "\n"), self._lead(self._members(start)[0].key_start, "")
        indent = (inner.removeprefix(lead) if lead != " " else "  ") if inner else None
        plain = json.loads(msgspec.json.encode(records))
        texts = [json.dumps(record, indent=indent, ensure_ascii=False) for record in plain]
        return Edit(end, end, "".join(comma + lead + text.replace("\n", "\n" + lead.strip("\n")) for text in texts))

    def _lead(self, offset: int, otherwise: str) -> str:
        """The line break and indentation before `offset`, if it starts a line."""
        indent = self.source.text[self.source.line_start(offset) : offset]
        return otherwise if indent.strip() else "\n" + indent


def _past(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at


def _record(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise _RepeatedKey(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return record


def _explain(error: json.JSONDecodeError) -> str:
    found = error.doc[error.pos : error.pos + 1]
    if not error.doc[error.pos :].strip():
        return "the file ends too early. Restore the rest, or close the open brackets"
    if found in "'‘’“”":
        return f'found {found} where JSON needs a straight double quote. Use "'
    if error.msg == "Extra data":
        return "text follows the end of the plan. Remove it, or the bracket that closes too early"
    if "escape" in error.msg:
        return "a backslash starts no known escape. Write it twice: \\\\"
    problem = error.msg.removesuffix(" at").removesuffix(" starting")
    return f"{problem[0].lower()}{problem[1:]}, found {found!r}. Check the quotes, commas and brackets up to here"
