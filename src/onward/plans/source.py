"""A plan's bytes as text, and the way back, so that an edit changes nothing around it."""

import codecs
import re
from collections.abc import Iterable
from typing import NamedTuple

from onward.refusal import Refusal

MAX_BYTES = 50_000_000
MAX_ITEMS = 100_000
MAX_VALUES = 5_000_000
MAX_OBJECTS = 1_000_000
MAX_DEPTH = 64

_BOMS = (  # UTF-32 first: its little-endian mark starts with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_CONFLICT = re.compile(r"(?<![^\r\n])<{7}(?: |\r|\n)")
_WRAPPED = re.compile(r"\s*+(`{3,}+)[\w ]*+(?=[\r\n])")
LINE_END = re.compile(r"\r\n|\r|\n")


class Edit(NamedTuple):
    """Put `text` in the place of the characters from `start` up to `end`."""

    start: int
    end: int
    text: str


class Source:
    """The text of one file. Every offset in this package counts characters of `text`."""

    def __init__(self, data: bytes, name: str) -> None:
        self.data, self.name = data, name
        if len(data) > MAX_BYTES:
            raise self.refusal(f"the file is larger than {MAX_BYTES // 10**6} MB. Split the plan")
        self._bom, self._encoding = _encoding(data)
        try:
            self.text = data[len(self._bom) :].decode(self._encoding)
        except UnicodeDecodeError as error:
            if self._encoding != "utf-8":
                raise self.refusal(f"byte {error.start} is not valid {self._encoding}. Save it as UTF-8") from None
            self.text = self._decode_legacy(error.start)
        if "\0" in self.text:
            raise self.refusal("this is binary data, not a plan. Name a JSON, YAML or Markdown file")
        if not self.text or self.text.isspace():
            raise self.refusal("the file is empty. Add an item, or draft a plan: onward plan GOAL")
        if "<<<<<<<" in self.text and (marker := _CONFLICT.search(self.text)):
            raise self.refusal("a merge conflict marker. Resolve the conflict first", marker.start())

    @property
    def content(self) -> str:
        """The text to parse: a code fence around the whole file, as pasted from a chat, is blanked."""
        text, end = self.text, len(self.text.rstrip())
        fence = _WRAPPED.match(text)
        if not fence or not text.endswith(fence[1], fence.end(), end):
            return text
        inside = text[fence.end() : end - len(fence[1])]
        if not inside.count(fence[1]) or "markdown" in fence[0]:
            return (
                text[: fence.start(1)]
                + " " * (fence.end() - fence.start(1))
                + inside
                + " " * len(fence[1])
                + text[end:]
            )
        return text

    def _decode_legacy(self, first_bad: int) -> str:
        """Read what Windows editors save as "ANSI", unless some of the file is plainly UTF-8."""
        body = self.data[len(self._bom) :]
        if not self._bom and body.decode("utf-8", "ignore").isascii():
            self._encoding = "cp1252"
            try:
                return body.decode(self._encoding)
            except UnicodeDecodeError:
                pass
        self.text = body[:first_bad].decode()
        raise self.refusal("this is not UTF-8 text. Save the file as UTF-8", len(self.text))

    @property
    def newline(self) -> str:
        found = LINE_END.search(self.text)
        return found[0] if found else "\n"

    def line_start(self, offset: int) -> int:
        start = self.text.rfind("\n", 0, offset) + 1
        return self.text.rfind("\r", start, offset) + 1 or start

    def line_number(self, offset: int) -> int:
        return len(LINE_END.findall(self.text, 0, offset)) + 1

    def refusal(self, message: str, offset: int | None = None) -> Refusal:
        if offset is None:
            return Refusal(f"{self.name}: {message}")
        column = offset - self.line_start(offset) + 1
        return Refusal(f"{self.name}, line {self.line_number(offset)}, column {column}: {message}")

    def edited(self, edits: Iterable[Edit]) -> bytes:
        """The file with these edits made, in its own encoding and line ends."""
        parts, kept = [], 0
        for start, end, text in sorted(edits):
            parts += [self.text[kept:start], text.replace("\n", self.newline)]
            kept = end
        try:
            return self._bom + "".join([*parts, self.text[kept:]]).encode(self._encoding)
        except UnicodeEncodeError:
            raise self.refusal(f"the new text cannot be written in {self._encoding}. Save it as UTF-8") from None


def _encoding(data: bytes) -> tuple[bytes, str]:
    for bom, encoding in _BOMS:
        if data.startswith(bom):
            return bom, encoding
    if data[:4].count(0) == 2 and data[0:3:2] == b"\0\0":
        return b"", "utf-16-be"
    if data[:4].count(0) == 2 and data[1:4:2] == b"\0\0":
        return b"", "utf-16-le"
    return b"", "utf-8"
