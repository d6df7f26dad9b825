"""Chooses among the ways in which a Markdown file can hold a plan."""

import re

from onward.plans.checklist import ChecklistPlan
from onward.plans.json_document import JsonDocument
from onward.plans.outline import Outline
from onward.plans.plan import Plan
from onward.plans.records import RecordPlan
from onward.plans.source import MAX_ITEMS, Source
from onward.plans.table_document import TableDocument
from onward.plans.tasks import criteria_as_tasks, find_tasks, refuse_lost_work


def read_markdown(source: Source, checks_from: str | None) -> Plan:
    outline = Outline(source)
    tasks = find_tasks(outline)
    if len(tasks) > MAX_ITEMS:
        raise source.refusal(f"the plan has more than {MAX_ITEMS:,} items. Split it")
    embedded, blocks = _embedded_json(outline)
    if embedded.count('"passes"') > len(tasks):
        document = JsonDocument(source, embedded, lines=blocks > 1)
        document.syntax = "JSON in Markdown"
        return RecordPlan(document, checks_from)
    if not tasks and (table := TableDocument(outline)).root:
        return RecordPlan(table, checks_from)
    if tasks := tasks or criteria_as_tasks(outline):
        refuse_lost_work(outline, tasks)
        return ChecklistPlan(outline, tasks, checks_from)
    raise source.refusal(
        "the plan has no items: no checkboxes, task sections or table with a status column. Write each item as"
        f" '- [ ] text', or draft a plan from this file: onward plan --from {source.name}"
    )


def _embedded_json(outline: Outline) -> tuple[str, int]:
    """The text with all blanked but its code blocks of JSON items, and how many of those there are."""
    parts, kept = [], 0
    for fence in outline.fences.values():
        if fence.language in ("json", "jsonc", "") and fence.start < fence.end:
            start, end = outline.starts[fence.start], outline.starts[fence.end - 1] + len(outline.lines[fence.end - 1])
            code = outline.source.text[start:end]
            if re.match(r"\s*[\[{]", code) and '"passes"' in code:
                parts.append(" " * (start - kept) + code)
                kept = end
    return "".join(parts), len(parts)
