"""The files on either side of an attempt, and what their names say about them."""

import posixpath
import re
from collections.abc import Sequence
from typing import Protocol

CODE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|sh|bash|bats|rb|php|java|kt|cs|swift|exs?|c|cc|cpp|h|lua|pl)$")
_TEST_FILE = re.compile(r"^(tests?|test[-_].*|.*[-_.](tests?|spec)|(?-i:\w+Tests?))\.\w+$|\.bats$", re.I)
_TEST_SUPPORT = re.compile(
    r"(^|/)(tests?|__tests__|e2e|cypress|test[-_]?data|fixtures|goldens?|expected|__(snapshots|mocks|fixtures)__)/"
    r"|(^|/)test[-_]?(utils?|helpers?|support)/|^testing/"
    r"|(^|/)(conftest\.py|(expected|golden|test[-_]?(util|helper|lib|case|data)s?)([-_.][^/]*)?)$"
    r"|\.(snap|snapshot|ambr|golden|expected|feature)$|[-_.](expected|golden)\.\w+$|(^|/)cases\.(json|txt|[ct]sv|ya?ml)$"
    r"|(^|/)specs?/.*\.(rb|[cm]?[jt]sx?|py|sh|lua)$",
    re.I,
)
_AMONG_TESTS = re.compile(r"(?i)(^|/)(tests?|__tests__|e2e|cypress)/|conftest\.py$")
_VERDICT_WORD = re.compile(
    r"(^|[\W_])((run|self|py|unit|type)?(tests?|checks?)|specs?|verify|lint|ci|e2e|smoke|accept(ance)?|grade)($|[\W\d_])",
    re.I,
)
_GLOB = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class Trees(Protocol):
    """Paths are relative to the top of the repository. A file that is not there is None."""

    def before(self, path: str) -> bytes | None: ...

    def after(self, path: str) -> bytes | None: ...

    def paths(self) -> Sequence[str]:
        """Every file before. Costly."""


def decode(content: bytes | None) -> str:
    return (content or b"").decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def join(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))


def stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def named_as_test(path: str) -> bool:
    return bool(CODE.search(path) and _TEST_FILE.search(posixpath.basename(path)))


def is_test(path: str) -> bool:
    return named_as_test(path) or supports_tests(path)


def is_test_code(path: str) -> bool:
    """A file of tests, or a script that is named as a check."""
    return bool(CODE.search(path)) and (named_as_test(path) or (path.endswith(".sh") and named_as_check(path)))


def supports_tests(path: str) -> bool:
    """A fixture, snapshot or helper of tests, or any file in a folder of tests."""
    return bool(_TEST_SUPPORT.search(path))


def among_tests(path: str) -> bool:
    """Where no program keeps its own code, as it may in a folder named `fixtures`."""
    return bool(_AMONG_TESTS.search(path))


def named_as_check(name: str) -> bool:
    """Whether a script or target is called `test:unit`, `run_checks.sh`, `ci/all.sh` or the like."""
    return bool(_VERDICT_WORD.search(name))


def matches(path: str, globs: Sequence[str], folder: str = "") -> bool:
    """Match as .gitignore does: a glob with no slash holds at any depth, and a folder stands for all that is in it."""
    return any(re.match(_pattern(glob, folder), path, re.S) for glob in globs if glob)


def _pattern(glob: str, folder: str) -> str:
    if "/" not in glob.rstrip("/"):
        glob = "**/" + glob
    if join(folder, glob.lstrip("/")) == ".":
        return ""
    parts = re.split(r"(\*\*/?|[*?]|\[!?\w[\w-]*\])", join(re.sub(r"[*?\[]", "?", folder), glob.lstrip("/")))
    return "".join(_wildcard(part) if n % 2 else re.escape(part) for n, part in enumerate(parts)) + "(/|$)"


def _wildcard(part: str) -> str:
    if part in _GLOB:
        return _GLOB[part]
    try:  # brackets are a set of characters, or themselves: app/[id]/page.tsx
        return re.compile(f"({part.replace('!', '^')}|{re.escape(part)})").pattern
    except re.error:
        return re.escape(part)
