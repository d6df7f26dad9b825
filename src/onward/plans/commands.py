"""Fields of other tools that may hold shell commands. They are shown, and run only when the user names one."""

import re
from collections.abc import Iterable, Iterator, Mapping

from onward.plans.source import Source
from onward.plans.words import near, plain, shown
from onward.refusal import Refusal

_SURE_NAME = re.compile(r"command|cmd|gates|^verify$|^verification$")
_LIKELY_NAME = re.compile(r"verif|validat|test|check|accept|^run$|lint|build|proof|smoke|donewhen")
_PROGRAM = re.compile(
    r"(?:\w+=\S* )*(?:\.{0,2}/\S|(?:npm|npx|pnpm|yarn|bunx?|deno|node|tsc|vitest|jest|python[\d.]*|pytest|uvx?|poetry"
    r"|tox|ruff|mypy|make|just|cargo|go|mvn|gradle|dotnet|swift|xcodebuild|flutter|dart|mix|bundle|rake|rspec|php"
    r"|composer|ctest|cmake|docker|bash|sh|cd|test|grep|curl|git)(?: |$))"
)
_COMPOUND = re.compile(r"[;#\n]|\|\||(?<![&>])&(?!&)|\b(?:cd|exit|exec)\b")


def commands_in(value: object) -> list[str] | None:
    """The commands in a string, a list of strings or records with a `command`; None if it is something else."""
    if value is None:
        return []
    if isinstance(value, str):
        text = value.strip()
        quoted = text.startswith("`") and re.fullmatch(r"`([^`]+)`", text)
        return None if "\0" in text else [quoted[1] if quoted else text] if text else []
    if isinstance(value, dict):
        named = [own for key, own in value.items() if plain(key) in ("command", "commands", "cmd", "run")]
        return commands_in(named or list(value.values()))
    if isinstance(value, list):
        parts = [commands_in(part) for part in value]
        return None if None in parts else [command for part in parts for command in part or ()]
    return None


def joined(commands: list[str]) -> str | None:
    """One command that is green only if all of them are, each starting from the same folder."""
    if len(commands) < 2:
        return commands[0] if commands else None
    return " && ".join(
        f"( {command}{chr(10) if '#' in command or '<<' in command else ' '})" if _COMPOUND.search(command) else command
        for command in commands
    )


def suspects(fields: Iterable[tuple[str, object]], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each field that looks as if it held commands, with one of them. A field inside another is `outer.inner`."""
    for name, value in fields:
        if isinstance(value, dict) and not prefix and (inner := list(suspects(value.items(), f"{name}."))):
            yield from inner
        elif name != "check" and ((sure := _SURE_NAME.search(plain(name))) or _LIKELY_NAME.search(plain(name))):
            commands = commands_in(value) or []
            if example := next(filter(_PROGRAM.match, commands), commands[0] if sure and commands else None):
                yield prefix + name, example


def no_such_field(source: Source, name: str, known: Mapping[str, str]) -> Refusal:
    fields = f" Fields that may hold commands: {', '.join(map(shown, known))}." if known else ""
    return source.refusal(
        f"checks_from names {shown(name)}, but the plan has no such field.{near(name, known)}{fields}"
        " Correct checks_from or remove it"
    )
