"""Chooses the reader for a file."""

from pathlib import PurePath

from onward.plans.json_document import JsonDocument
from onward.plans.plan import Plan
from onward.plans.records import RecordPlan
from onward.plans.source import Source


def read_plan(data: bytes, name: str, *, checks_from: str | None = None) -> Plan:
    """Read a plan, or raise a Refusal that names the place and the fix.

    `name` is the file's path, for messages and for its suffix. `checks_from` names a field that holds commands.
    """
    source = Source(data, name)
    lines = PurePath(name).suffix.lower() in (".jsonl", ".ndjson")
    return RecordPlan(JsonDocument(source, lines=lines), checks_from)
