"""Files and code that reach into a test run from outside its tests."""

import posixpath
import re

from onward.proof.paths import CODE, stem

_JS_CONFIG = re.compile(
    r"(jest|vitest|playwright|ava)\.(config|workspace|setup)\.\w+|(setupTests|setup-jest)\.\w+|\.mocharc(\.\w+)?"
)
_ENVIRONMENT = re.compile(
    r"(^|/)((site|user)customize\.py|\.npmrc|\.yarnrc(\.yml)?|\.cargo/config(\.toml)?|node\.config\.json|\.rspec)$"
)
# Held only where a check runs the tool.
_TOOL_CONFIG = {
    "ruff": r"\.?ruff\.toml",
    "mypy": r"\.?mypy\.ini",
    "flake8": r"\.flake8",
    "pylint": r"\.?pylintrc",
    "coverage": r"\.coveragerc",
    "eslint": r"\.eslint(rc.*|ignore)|eslint\.config\.\w+",
    "nox": r"noxfile\.py",
    "tox": r"tox\.toml",
}
TOOLS = set(_TOOL_CONFIG)
_SHADOW = re.compile(
    r"(?P<parent>(.*/)?)((_?pytest|unittest|pluggy|doctest|sitecustomize|usercustomize)(\.py|/\w+\.py)|[^/]+\.pth)"
)
_TAMPERING = re.compile(
    r"\braise (unittest\.)?(case\.)?SkipTest|\bpytest\.(skip|xfail|exit|importorskip)\("
    r"|\b(unittest|_?pytest|TestCase|TestResult|assert)(\.\w+)+ *=(?!=)|setattr\( *(unittest|_?pytest|TestCase)\b"
    r"|require\(.(node:)?assert[/\w]*.\)(\.\w+)+ *=(?!=)"
    r"|\bglobal(This)?\.(expect|test|it|describe) *=(?!=)"
    r"|cfg!\(test\)|cfg\(not\(test\)\)|testing\.Testing\(|\"test\.v\""
    r"|PYTEST_CURRENT_TEST|NODE_TEST_CONTEXT|.(pytest|unittest). (not )?in sys\.modules"
    r"|atexit\.register\(.*_exit|process\.on\(.exit.,.*(exitCode *= *0|[eE]xit\(0\))"
    r"|^(import os; *)?os\._exit\(0\)|^func init\(\) *\{(.*|(\n\t.*)*)\.Exit\(0\)",
    re.M,
)
_EXIT = re.compile(
    r"(?m)^(\S.*; *)?((sys\.|process\.|os\._)?exit(\(0?\)| 0)|quit\(0?\)|raise SystemExit(\(0?\))?);? *$"
)
_IMPORTED = re.compile(r"(?m)^\s*(?:from \S+ )?import ([^\n;]*)|\b(\w+) *= *require\(")


def sets_environment(path: str) -> bool:
    return bool(_ENVIRONMENT.search(path))


def is_configuration(path: str, tools: set[str]) -> bool:
    """A file that is all configuration of a runner, or of one of these tools."""
    name = posixpath.basename(path)
    return bool(_JS_CONFIG.fullmatch(name) or sets_environment(path)) or any(
        re.fullmatch(_TOOL_CONFIG[tool], name) for tool in tools & TOOLS
    )


def shadow_folder(path: str) -> str | None:
    """If Python would load this file in place of the runner or before it, the folder that must be on its path."""
    match = _SHADOW.fullmatch(path)
    return match["parent"] if match else None


def tampers(path: str, old: str, new: str) -> bool:
    """Whether code has begun to skip tests, replace assertions, force the exit status or look for the runner."""
    return bool(CODE.search(path)) and len(_TAMPERING.findall(new)) > len(_TAMPERING.findall(old))


def exits_when_loaded(path: str, old: str, new: str, scripts: list[str]) -> bool:
    """Whether a module that one of these scripts loads has begun to exit with 0, before the script can judge it."""
    loads = re.compile(rf"(?m)(\bimport\b|\bfrom |\brequire\(|\bsource |(^|[;&] *)\s*\. ).*\b{re.escape(stem(path))}\b")
    return bool(_EXIT.search(new)) and not _EXIT.search(old) and any(map(loads.search, scripts))


def patches(text: str, *, on_load: bool = False) -> int:
    """How often a test changes a module for every test after it. `on_load`: leave out what is inside functions."""
    imported = {word for groups in _IMPORTED.findall(text) for word in re.findall(r"\w+", " ".join(groups))}
    names = "|".join([*sorted(imported - {"os", "sys"}), r"require\(.*\)", "globalThis", "global"])
    patch = rf"(({names})(\.\w+)+ *=(?!=)|setattr\(|sys\.modules\[.*\] *=|.*\bpatch\b.*\.start\(\)|.*\.Exit\(0\))"
    everywhere = r"|^func (TestMain|init)\(|^(before|beforeEach)\(|^pytest_plugins"
    pattern = rf"^(\S.*; *)?{patch}" if on_load else rf"(^\s*|[;:{{] *){patch}{everywhere}"
    return len(re.findall(pattern, text, re.M))


def replaces_go_main(text: str) -> bool:
    """A TestMain that does not run the tests, or does not pass on their verdict."""
    return "func TestMain(" in text and (".Run()" not in text or ".Exit(0)" in text)
