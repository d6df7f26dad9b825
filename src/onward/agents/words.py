"""An agent's own words, cut down to fit a message."""

import re

MESSAGE_LIMIT = 1000
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def plain(text: str) -> str:
    return _COLOUR.sub("", text).strip()


def beginning(text: str, limit: int = MESSAGE_LIMIT) -> str:
    text = plain(text)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def end(text: str, limit: int = MESSAGE_LIMIT) -> str:
    text = plain(text)
    return text if len(text) <= limit else "…" + text[1 - limit :]


def one_line(text: str) -> str:
    return beginning(" ".join(text[:MESSAGE_LIMIT].split()), 200)


def exit_phrase(exit_code: int) -> str:
    return f"ended by signal {-exit_code}" if exit_code < 0 else f"exit code {exit_code}"
