"""Decides which headings and boxes of an outline are the items."""

from typing import NamedTuple

from onward.plans import phrases
from onward.plans.outline import Block, Outline
from onward.plans.phrases import Field, fields, is_named, labelled
from onward.plans.words import state_of


class Task(NamedTuple):
    block: Block  # a box, or the heading of a section
    end: int  # the line after its text
    above: tuple[Block, ...]  # what it sits under, nearest first


def find_tasks(outline: Outline) -> list[Task]:
    """Task sections if the file is made of them, and otherwise the innermost boxes."""
    aside = {block for block in outline.headings if block.level > 1 and _is_aside(block)}
    work = [box for box in outline.boxes if box.text and not _is_under(box, aside)]
    sections = _sections(outline, work, aside)
    if not sections:
        return _leaves(outline, work)
    holders = {above for section in sections for above in (section, *section.ancestors())}
    more = [
        box
        for box in work
        if holders.isdisjoint(headings := [above for above in box.ancestors() if above.kind == "heading"][:1])
        and sections.keys().isdisjoint(box.ancestors())
        and any(phrases.MORE_WORK.search(heading.text) for heading in headings)
    ]
    tasks = [Task(section, section.end, tuple(section.ancestors())) for section in sections]
    return sorted(tasks + _leaves(outline, more), key=lambda task: task.block.line)


def criteria_as_tasks(outline: Outline) -> list[Task]:
    """For a file that has no other work."""
    return _leaves(outline, [box for box in outline.boxes if box.text and _is_criterion(box)])


def refuse_lost_work(outline: Outline, tasks: list[Task]) -> None:
    """A line that reads as open work and is in no item would let the plan be done without it."""
    spans = [(task.block.line, task.end) for task in tasks]
    spans += [(own.line, own.end) for own in outline.headings if own.level > 1 and _is_aside(own)]
    read = {line for span in spans for line in range(*span)} | {box.line for box in outline.boxes} | outline.hidden
    for number, line in enumerate(outline.lines):
        if number not in read and (found := phrases.ALMOST_A_BOX.match(line)) and not state_of(found[1]):  # a legend
            message = "this looks like an item, but does not start with a checkbox. Write it as '- [ ] text'"
            raise outline.source.refusal(f"{message}, or remove its mark", outline.starts[number])


def status_of(outline: Outline, heading: Block) -> Field | None:
    """A section's own `Status:` line."""
    end = next((child.line for child in heading.children if child.kind == "heading"), heading.end)
    under_boxes = {line for child in heading.children if child.kind == "box" for line in range(child.line, child.end)}
    own = (field for field in fields(outline, heading.line + 1, end) if field.line not in under_boxes)
    return next((field for field in own if is_named(field, "status", "passes", "estado") and field.value), None)


def _is_aside(block: Block) -> bool:
    return bool(phrases.CRITERIA.search(block.text) or phrases.NOT_WORK.search(block.text))


def _is_under(box: Block, aside: set[Block]) -> bool:
    return any(above in aside or (above.kind == "caption" and _is_aside(above)) for above in box.ancestors())


def _is_criterion(box: Block) -> bool:
    return not any(phrases.NOT_WORK.search(above.text) for above in box.ancestors())


def _sections(outline: Outline, work: list[Block], aside: set[Block]) -> dict[Block, None]:
    headings = [own for own in outline.headings if aside.isdisjoint((own, *own.ancestors()))]
    named = [own for own in headings if own.mark or labelled(phrases.untick(own.text)).names_a_task]
    holders = {above for own in named for above in own.ancestors()}
    holders |= {above for box in work if labelled(box.text).names_a_task for above in box.ancestors()}
    sections = dict.fromkeys(own for own in named if own not in holders)
    outside = sum(sections.keys().isdisjoint(box.ancestors()) for box in work)
    flagged = [own for own in sections if own.mark or any(own.boxes()) or status_of(outline, own)]
    if sections and (not outside or len(flagged) > 1 or (flagged and len(work) >= 2 * outside)):
        return sections
    if work:
        return {}
    # With no work in boxes, a heading that has a status or criteria of its own is an item.
    found = [
        own
        for own in headings
        if own.level > 1
        and (status_of(outline, own) or any(_is_aside(child) and any(child.boxes()) for child in own.children))
    ]
    holders = {above for own in found for above in own.ancestors()}
    return dict.fromkeys(own for own in found if own not in holders) if len(found) > 1 else {}


def _starts_parts(following: list[Block], label: str) -> bool:
    return any(labelled(box.text).label == f"{label}.1" and not box.starred for box in following)


def _leaves(outline: Outline, boxes: list[Block]) -> list[Task]:
    chosen, tasks = set(boxes), list[Task]()
    numbered: dict[str, Block] = {}  # Kiro may write `2.1` level with the `2.` that it belongs to
    skip_to = 0
    for index, box in enumerate(boxes):
        if box.line < skip_to:
            continue
        inner = [own for own in box.boxes() if own in chosen] if box.children else []
        end = inner[0].line if inner else box.end
        label = labelled(box.text).label or "" if box.text[0].isdigit() else ""
        if inner and any(field.name == "check" for field in fields(outline, box.line + 1, end)):
            end = skip_to = box.end  # it has its own check, so the boxes in it are its steps
        elif inner and (box.starred or not all(own.starred for own in inner)):
            continue  # with only optional boxes in it, it is work itself
        elif label and box.end == box.line + 1 and _starts_parts(boxes[index + 1 : index + 2], label):
            numbered[label] = box
            continue
        parent = numbered.get(label.rpartition(".")[0])
        tasks.append(Task(box, end, (parent, *box.ancestors()) if parent else tuple(box.ancestors())))
    return tasks
