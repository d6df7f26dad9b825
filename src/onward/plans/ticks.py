"""Reads and writes the flags of a Markdown plan: boxes, `Status:` lines and ticks in headings."""

import re
from collections import Counter
from functools import cached_property

from onward.core.values import Flag
from onward.plans.flags import word_for
from onward.plans.outline import Block, Outline, Span
from onward.plans.phrases import TICKED_HEADING
from onward.plans.source import Edit
from onward.plans.tasks import status_of
from onward.plans.words import STATES, near, shown, state_of, without_remark

_MARKS: dict[str, Flag] = {
    **dict.fromkeys(["", *"-~/>*.?…⏳🔄🚧"], "open"),  # Kiro writes [-] and [~] for work under way
    **dict.fromkeys("xX✓✔✅√☑", "done"),
    **dict.fromkeys("!⛔🚫", "skipped"),
}
_LEGEND = r"`? ?[-=:|–—]? ?([A-Za-z' ]{3,14}?) ?(?:[,;|(·\r\n]|$)"  # after a mark: `[-]` = cancelled


class Ticks:
    """A section's flag is the first that it has of: a box in its heading, a `Status:` line, its boxes, a tick."""

    def __init__(self, outline: Outline) -> None:
        self._outline, self._source, self._text = outline, outline.source, outline.source.text
        self._legend: dict[str, Flag | None] = {}

    def read(self, block: Block) -> Flag:
        if block.mark:
            return self._box(block.mark)
        if word := self._status(block):
            return self._word(word)
        if not (states := {self._box(mark) for mark in self._steps(block)}):
            return "done" if TICKED_HEADING.search(block.text) else "open"
        return "open" if "open" in states else "skipped" if "skipped" in states else "done"

    def write(self, block: Block, done: bool) -> list[Edit]:
        tick = self._tick if done else " "
        if block.mark:
            return [Edit(*block.mark, tick)]
        if word := self._status(block):
            if self._at(word).startswith("["):
                return [Edit(*word, f"[{tick}]")]
            used = [self._at(own) for heading in self._outline.headings if (own := self._status(heading))]
            return [Edit(*word, word_for(done, self._at(word), used))]
        if steps := self._steps(block):
            return [Edit(*mark, tick) for mark in steps if (self._box(mark) == "done") != done]
        at = block.text_start
        if not done:
            return [Edit(at + own.start(), at + own.end(), "") for own in TICKED_HEADING.finditer(block.text)]
        if at == self._outline.starts[block.line]:  # an underlined heading, which a box would turn into a list
            return [Edit(at + len(block.text), at + len(block.text), " (done)")]
        return [Edit(at, at, f"[{tick}] ")]

    def _at(self, span: Span) -> str:
        return self._text[span.start : span.end]

    def _steps(self, section: Block) -> list[Span]:
        """Its boxes, less those that are optional or set aside, if that leaves any."""
        boxes = [(box.mark, box.starred) for box in section.boxes() if box.mark]
        needed = [mark for mark, starred in boxes if not starred and self._box(mark) != "skipped"]
        return needed or [mark for mark, _ in boxes]

    def _box(self, span: Span) -> Flag:
        mark = self._at(span).strip()[:1]
        if mark not in ("", "x", "X") and mark not in self._legend:
            key = re.search(re.escape(f"[{mark}]") + _LEGEND, self._text)
            self._legend[mark] = state_of(key[1]) if key else None
        if flag := self._legend.get(mark) or _MARKS.get(mark):
            return flag
        raise self._source.refusal(f"[{mark}] does not say whether the item is done. Write [ ] or [x]", span.start)

    @cached_property
    def _tick(self) -> str:
        marks = Counter(self._at(box.mark) for box in self._outline.boxes if box.mark)
        return next((mark for mark, _ in marks.most_common() if _MARKS.get(mark) == "done"), "x")

    def _status(self, heading: Block) -> Span | None:
        if not (field := status_of(self._outline, heading)):
            return None
        if sum(map(field.value.lower().count, ("[ ]", "[x]"))) > 1:
            raise self._source.refusal("the status has several boxes. Keep one word, such as pending", field.span.start)
        word = without_remark(field.value).strip("*_`. ")
        start = field.span.start + field.value.index(word)
        return Span(start, start + (3 if word[:3].lower() in ("[ ]", "[x]") else len(word)))

    def _word(self, span: Span) -> Flag:
        if flag := state_of(word := self._at(span)):
            return flag
        raise self._source.refusal(
            f"the status is {shown(word)}, which does not say whether the item is done.{near(word.lower(), STATES)}"
            " Use a word such as pending, done or cancelled",
            span.start,
        )
