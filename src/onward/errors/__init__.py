"""Errors come back small: compaction, fingerprints and redaction. No I/O, and nothing else from Onward."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple


class Digest(NamedTuple):
    text: str
    fingerprint: str
    headline: str


def plain(text: str) -> str:
    return re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def find_secrets(env: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(v for k, v in env.items() if len(v) >= 8 and re.search(r"(KEY|TOKEN|SECRET|PASSWORD)$", k))


def redact(text: str, secrets: Sequence[str] = ()) -> str:
    for secret in secrets:
        text = text.replace(secret, "[redacted]")
    return text


def redact_stream(chunks: Iterable[bytes], secrets: Sequence[str] = ()) -> Iterator[bytes]:
    yield redact(b"".join(chunks).decode(errors="replace"), secrets).encode()


def stable(line: str) -> str:
    return re.sub(r":\d+|\d+\.\d+ ?m?s\b|0x[0-9a-f]{6,}|/tmp/\S+", "#", line)


def digest(chunks: Iterable[bytes], budget: int = 1200, secrets: Sequence[str] = ()) -> Digest:
    text = redact(plain(b"".join(chunks).decode(errors="replace")), secrets).strip()[-budget:]
    return Digest(text, hashlib.sha256(stable(text).encode()).hexdigest()[:12], text.rpartition("\n")[2][:200])


def compact(text: str | bytes, budget: int = 1200) -> str:
    return digest([text.encode(errors="replace") if isinstance(text, str) else text], budget).text


def fingerprint(text: str) -> str:
    return digest([text.encode(errors="replace")]).fingerprint


def compact_error(exception: BaseException, *, retry: tuple[int, int] | None = None, budget: int = 300) -> str:
    suffix = f" | retry {retry[0]}/{retry[1]}" if retry else ""
    return " ".join(redact(f"{type(exception).__name__}: {exception}").split())[: budget - len(suffix)] + suffix
