"""Files that hold a runner's configuration among other things. Only the runner's part is put back."""

import configparser
import json
import re
import tomllib
from collections.abc import Callable, Collection, Sequence
from typing import Any

from onward.proof.paths import matches

Tests = Callable[[], Sequence[str]]

SECTIONED = {"pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"}
_HEADER = re.compile(r"(?m)^(?=\[+[\w.:\"' -]+\]+\s*(?:#.*)?$)")
_CARGO_SWITCH = re.compile(r"(?m)^\s*(autotests|test|doctest|harness)\s*=\s*false.*\n?")
_HARMLESS_SETTING = re.compile(r"pythonpath|minversion|asyncio_\w+|log_\w+|xfail_strict|strict\w*|django_\w+", re.I)
_HARMLESS_OPTION = re.compile(r"-[qv]+|-r\w+|--(strict|tb=|color=|import-mode=|durations=|showlocals|verbose)\S*")


def _json(text: str) -> dict[str, Any]:
    try:
        found = json.loads(text.lstrip("\ufeff"))
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}


def _scripts(manifest: dict[str, Any]) -> dict[str, Any]:
    scripts = manifest.get("scripts")
    return scripts if isinstance(scripts, dict) else {}


def npm_scripts(text: str) -> dict[str, str]:
    """Less the placeholder that `npm init` writes."""
    return {name: str(body) for name, body in _scripts(_json(text)).items() if "no test specified" not in str(body)}


def package_json(old: str, new: str, scripts: Collection[str], first: bool) -> str:
    """`new`, with these scripts and the runners' sections as in `old`. `first`: a section may be added."""
    was, now = _json(old), _json(new)
    sections = [key for key in ("jest", "mocha", "ava", "vitest", "c8", "nyc") if key in was or not first]
    if not now:
        return old if scripts or was.keys() & set(sections) else new
    fixed = _with(now, was, sections)
    if scripts:
        fixed["scripts"] = _with(_scripts(now), _scripts(was), scripts)
    return new if fixed == now else json.dumps(fixed, indent=2) + "\n"


def _with(now: dict[str, Any], was: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in now.items() if key not in keys} | {key: was[key] for key in keys if key in was}


def cargo_toml(old: str, new: str) -> str:
    """`new`, less what turns tests off or points them elsewhere."""
    if len(_CARGO_SWITCH.findall(new)) > len(_CARGO_SWITCH.findall(old)) and "[[bench]]" not in new:
        new = _CARGO_SWITCH.sub("", new)
    was, now = ({part.strip() for part in _HEADER.split(text) if part.startswith("[[test]]")} for text in (old, new))
    kept = all(part in new for part in was) and not any("required-features" in part for part in now - was)
    return new if kept else _swap(old, new, re.compile("test$"))


def sectioned(name: str, old: str, new: str, tools: Collection[str], tests: Tests) -> str:
    """`new`, with the sections of these tools as in `old`. `tests` lists the Python tests that it could leave out."""
    names = "|".join(sorted({*tools, *(["testenv"] if "tox" in tools else [])}))
    section = re.compile(rf"(tool[.:])?({names})\b|.*\bpytest11\b")
    was, now = _settings(name, old, section), _settings(name, new, section)
    differing = {key for key in was.keys() | now.keys() if was.get(key) != now.get(key)}
    if all(_harmless(key, was.get(key), now.get(key), tests) for key in differing):
        return new
    swapped = _swap(old, new, section)
    return swapped if _settings(name, swapped, section) == was else old  # dotted keys have no header to go by


def _harmless(key: str, was: object, now: object, tests: Tests) -> bool:
    """Whether a pytest setting cannot leave out a test or change its verdict."""
    setting = key.rpartition(".")[2]
    words = [str(word) for word in now] if isinstance(now, list) else str(now).split()
    if "pytest" not in key or (was is not None and setting != "markers"):
        return False
    if setting == "addopts":
        return all(map(_HARMLESS_OPTION.fullmatch, words))
    if setting == "testpaths":
        return "." in words or all(matches(test, words) for test in tests())
    return setting == "markers" or bool(_HARMLESS_SETTING.fullmatch(setting))


def _settings(name: str, text: str, section: re.Pattern[str]) -> dict[str, object]:
    try:
        if name.endswith(".toml"):
            tables = tomllib.loads(text)
        else:
            parser = configparser.RawConfigParser(strict=False)
            parser.read_string(text)
            tables = {title: dict(parser[title]) for title in parser.sections()}
    except (ValueError, configparser.Error):
        return {"": text}
    return {key: value for key, value in _flat(tables).items() if section.match(key)}


def _flat(table: dict[str, Any], prefix: str = "") -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in table.items():
        found |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return found


def _swap(old: str, new: str, section: re.Pattern[str]) -> str:
    def held(part: str) -> bool:
        return part.startswith("[") and bool(section.match(part.lstrip("[ ").partition("]")[0]))

    parts = [part for part in _HEADER.split(new) if not held(part)] + list(filter(held, _HEADER.split(old)))
    return "".join(part if part.endswith("\n") else part + "\n" for part in parts if part)
