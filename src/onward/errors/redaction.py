"""Find secrets, by value and by shape, and take them out of text and of streams."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

MARK = "[redacted]"

_SECRET_NAME = (
    r"(?:TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|APIKEY)S?(?:_|\d*$)"
    r"|(?:^|_)(?:KEYS?|PASS|PAT|AUTH|AUTHORIZATION|COOKIE|SALT|WEBHOOK)(?:_|\d*$)|_PWD$"
)
_HARMLESS_NAME = (
    r"_(?:FILE|PATH|DIR|SOCK|NAME|USER(?:NAME)?|HOST|ID|TYPE|METHOD|MODE|PROVIDER|BACKEND|HELPER|ENDPOINT|PREFIX)$"
    r"|(?<!WEBHOOK)_UR[LI]$|PUBLIC|PUBLISHABLE|^GIT_CONFIG_KEY_|^GPG_KEYS?$"
)
# Taking these out of every log would mangle it and hide nothing.
_TRIVIAL = (
    r"(?is).{0,7}|\d{0,11}|(.)\1*|[$<{%].*[>})s]|\$\w+|\[redacted\]|(?:~|\.\.?)/.*"
    r"|/(?-i:[a-z.]+|Users|Library)/[\w./ -]*"
    r"|(?:(?:password|passwd|postgres|secret|changeme|example|default|disabled|enabled|required|optional|undefined"
    r"|placeholder|development|production|localhost|testing|test|dummy|fake|none|your|my|api|key|token)[_-]?)+"
)
_URL_PASSWORD = r"://[^\s/:@\"'\\]{0,200}:(?P<secret>[^\s/@\"'\\]{1,500})@"
_GAP = r"(?:\s|\\[nr]|(?<=\n)E )"
_RANDOM = r"(?=[\w.~+/-]{0,60}\d)(?=[\w.~+/-]{0,60}[A-Za-z])"

# Text that a match must hold, which is quick to look for, and the pattern. Each pattern starts with a literal, which
# keeps `re` fast, and takes no quote or lone backslash, so that a redacted line of JSON is still JSON.
_SHAPES = (
    (
        "sk-",
        r"sk-(?:(?<![A-Za-z0-9-]sk-)|(?<=\\[nt]sk-)|(?<=\dmsk-))(?=ant-|proj-|[\w-]{0,60}[A-Za-z0-9]{16})[\w-]{20,400}",
    ),
    ("gh", r"gh[pousr]_[A-Za-z0-9]{20,255}"),
    ("github_pat_", r"github_pat_\w{30,255}"),
    ("glpat-", r"glpat-[\w-]{20,255}"),
    ("xox", r"xox[abeprs]-\d[\w-]{10,255}"),
    ("hooks.slack", r"hooks\.slack\.com/services/(?P<secret>[\w/]{20,255})"),
    ("IA", r"A[KS]IA(?<![A-Z]....)[A-Z0-9]{16}\b"),
    ("AIza", r"AIza[\w-]{35}"),
    ("ya29.", r"ya29\.[\w-]{20,2000}"),
    ("k_live_", r"k_live_(?P<secret>[A-Za-z0-9]{16,255})"),
    ("npm_", r"npm_[A-Za-z0-9]{36}\b"),
    ("pypi-AgE", r"pypi-AgE[\w-]{40,1000}"),
    ("hf_", r"hf_[A-Za-z0-9]{34,40}\b"),
    ("eyJ", r"eyJ(?<![A-Z_-]eyJ)[\w-]{8,500}+\.eyJ[\w-]{8,8000}+\.[\w-]{0,2000}"),
    ("earer ", rf"earer (?P<secret>{_RANDOM}[\w.~+/=-]{{16,4000}})"),
    ("n: Basic ", r"n: Basic (?P<secret>[A-Za-z0-9+/=]{12,1000})"),
    ("@", _URL_PASSWORD),
    *(
        (name, rf"{name}(?P<secret>{_RANDOM}[\w+/=-]{{16,1000}}+)(?![.(])")
        for name in ("KEY=", "TOKEN=", "SECRET=", "PASSWORD=")
    ),
    (
        "PRIVATE KEY",
        rf"PRIVATE KEY(?: BLOCK)?-----{_GAP}{{0,99}}(?P<secret>(?:{_GAP}{{0,99}}[A-Za-z0-9+/=]{{20,8000}}+){{0,200}}"
        rf"(?:{_GAP}{{1,99}}[A-Za-z0-9+/=]{{1,19}}(?={_GAP}{{1,99}}-----END))?)"
        rf"(?:{_GAP}{{1,99}}[A-Za-z0-9+/=]{{1,19}}(?={_GAP}{{0,99}}-{{0,5}}E?N?\Z))?{_GAP}{{0,99}}",
    ),
)
_PIECE = 1 << 18
_LONGEST = 1 << 14  # of a token shape that a stream is sure to see whole


def find_secrets(env: Mapping[str, str]) -> tuple[str, ...]:
    """The values of secret-looking variables and the passwords in URLs, longest first."""
    found: set[str] = set()
    for name, value in env.items():
        found.update(re.findall(_URL_PASSWORD, value))
        if re.search(_SECRET_NAME, name.upper()) and not re.search(_HARMLESS_NAME, name.upper()):
            found.add(value.strip())
    return tuple(sorted((s for s in found if not re.fullmatch(_TRIVIAL, s)), key=lambda s: (-len(s), s)))


def redact(text: str, secrets: Sequence[str] = ()) -> str:
    """Replace the given values, and anything shaped like a well-known token, with a mark."""
    return _without(text, _find(text, _spellings(tuple(secrets))))


def redact_stream(chunks: Iterable[bytes], secrets: Sequence[str] = ()) -> Iterator[bytes]:
    """Redact a stream, wherever its chunks happen to end. Lines come out once complete; other bytes are unchanged."""
    # Latin-1 maps bytes to characters one to one, so that invalid UTF-8 passes through.
    values = [value.encode(errors="surrogateescape").decode("latin-1") for value in _spellings(tuple(secrets))]
    hold = max([_LONGEST, *map(len, values)])
    text = ""
    for chunk in chunks:
        for offset in range(0, len(chunk), _PIECE):
            piece = chunk[offset : offset + _PIECE].decode("latin-1")
            text += piece
            if "\n" not in piece and len(text) < 2 * hold:
                continue
            cut = max(text.rfind("\n") + 1, len(text) - hold)
            found = _find(text, values)
            for start, end, _, _ in sorted(found, reverse=True):
                if start < cut <= end and len(text) - start < _PIECE + 2 * hold:
                    cut = start  # it may go on in the next chunk
            if cut:
                yield _without(text[:cut], [match for match in found if match[0] < cut]).encode("latin-1")
                text = text[cut:]
    if text:
        yield _without(text, _find(text, values)).encode("latin-1")


_Match = tuple[int, int, int, int]  # where the match starts and ends, then where the secret in it does


@lru_cache(maxsize=8)
def _spellings(secrets: tuple[str, ...]) -> list[str]:
    """Each secret as it is, as JSON would show it, and line by line, since logs prefix their lines."""
    values = []
    for secret in filter(None, secrets):
        values += [secret, json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]]
        if "\n" in secret:
            values += [line for line in map(str.strip, secret.split("\n")) if len(line) >= 8]
    return list(dict.fromkeys(values))


def _find(text: str, values: Sequence[str]) -> list[_Match]:
    found = []
    for value in values:
        start = text.find(value)
        while start >= 0:
            found.append((start, start + len(value)) * 2)
            start = text.find(value, start + len(value))
    for hint, pattern in _SHAPES:
        if hint in text:
            for match in re.finditer(pattern, text, re.ASCII):
                start, end = match.span(match.lastgroup or 0)
                if pattern is not _URL_PASSWORD or not re.fullmatch(_TRIVIAL, text[start:end]):
                    found.append((*match.span(), start, end))
    return found


def _without(text: str, found: list[_Match]) -> str:
    parts, done = [], 0
    for start, end in sorted(match[2:] for match in found):
        if done <= start < end:
            parts += [text[done:start], MARK]
        if start < end:
            done = max(done, end)
    return "".join([*parts, text[done:]])
