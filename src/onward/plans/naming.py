"""Titles, ids and digests, made from what an item says."""

import re
import unicodedata
from hashlib import blake2b

_TITLE_WIDTH = 200
_CONTROL = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_WORD = re.compile(r"[a-z0-9]+")


def one_line(text: str) -> str:
    """The first line of the text, with nothing in it that a terminal would act on."""
    if not text.isprintable():
        text = " ".join(_CONTROL.sub(" ", next(iter(text.strip().splitlines()), "")).split())
    text = text.strip()
    return text if len(text) <= _TITLE_WIDTH else text[: _TITLE_WIDTH - 1].rstrip() + "…"


def digest(content: bytes) -> str:
    return blake2b(content, digest_size=6).hexdigest()


def id_from(text: str) -> str:
    """Such as `count-the-rows-3fa2c1`. The hash keeps apart texts that start alike, whatever else is in the plan."""
    text = unicodedata.normalize("NFKD", " ".join(text.split()))
    words = _WORD.findall(text[:60].encode("ascii", "ignore").decode().lower())
    slug = "-".join(words[:4])
    if len(slug) > 24:
        slug = slug[:25].rpartition("-")[0] or slug[:24]
    return f"{slug or 'item'}-{digest(text.encode())[:6]}"


class Occurrences:
    """Hands out each id once: a second `tidy-up-3fa2c1` is `tidy-up-3fa2c1-2`."""

    def __init__(self) -> None:
        self._seen: dict[str, int] = {}

    def unique(self, name: str) -> str:
        count = self._seen[name] = self._seen.get(name, 0) + 1
        return name if count == 1 else f"{name}-{count}"
