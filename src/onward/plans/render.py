"""Records as Markdown, for a prompt."""

import re
from collections.abc import Iterable
from textwrap import indent


def fields_as_markdown(fields: Iterable[tuple[str, object]]) -> str:
    """A paragraph for each field that says something."""
    blocks = []
    for key, value in fields:
        if text := _value(value):
            apart = "\n" if "\n" in text or isinstance(value, list | dict) else " "
            blocks.append(f"**{label(key)}:**{apart}{text}")
    return "\n\n".join(blocks)


def label(key: str) -> str:
    """`acceptanceCriteria` and `acceptance_criteria` are both "Acceptance criteria"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", key).strip().capitalize()


def _value(value: object) -> str:
    if isinstance(value, dict):
        return "\n".join(
            f"- {key}:\n{indent(text, '  ')}" if isinstance(own, list | dict) else _bullet(f"{key}: {text}")
            for key, own in value.items()
            if (text := _value(own))
        )
    if isinstance(value, list):
        return "\n".join(
            _bullet(text.removeprefix("- ") if isinstance(own, dict) else text)
            for own in value
            if (text := _value(own))
        )
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value).strip().replace("\0", "")


def _bullet(text: str) -> str:
    return "- " + indent(text, "  ").lstrip()
