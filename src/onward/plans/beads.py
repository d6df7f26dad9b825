"""A beads export: a flat list of issues, in which epics and their children are tied by typed links."""

from onward.plans.keys import keys_of
from onward.plans.shape import Entry


def is_beads(entries: list[Entry]) -> bool:
    return any("issue_type" in entry.record for entry in entries[:20])


def work_of(entries: list[Entry]) -> list[Entry]:
    """The issues that are work, each under its epic and with only the links that block it."""
    live = {
        str(entry.record.get("id")): entry
        for entry in entries
        if entry.record.get("status") != "tombstone" and ("issue_type" in entry.record or "title" in entry.record)
    }
    parents = {id: found[0] for id, entry in live.items() if (found := _linked(entry, "parent-child", live))}
    epics = {id for id in parents.values() if live[id].record.get("issue_type") == "epic"}
    for entry in live.values():
        blockers = _linked(entry, "blocks", live)  # a link out of the export blocks nothing
        entry.record = {**entry.record, "dependencies": blockers}
        entry.keys = keys_of(tuple(entry.record))
    for id, entry in live.items():
        while (id := parents.get(id, "")) in epics and len(entry.groups) < 8:
            entry.groups = (live[id], *entry.groups)
    return [entry for entry in entries if live.get(id := str(entry.record.get("id"))) and id not in epics]


def _linked(entry: Entry, kind: str, live: dict[str, Entry]) -> list[str]:
    links = entry.record.get("dependencies")
    targets = [
        str(link.get("depends_on_id"))
        for link in (links if isinstance(links, list) else ())
        if isinstance(link, dict) and link.get("type", "blocks") == kind
    ]
    return [id for id in targets if id in live]
