"""An agent's own words, cut down to fit a message."""

import re

MESSAGE_LIMIT = 1000
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_HELP = re.compile(r"^(?:Usage:|Positionals:|Options:)", re.MULTILINE)
_NOISE = re.compile(r"\s+at |\s*$|Warning: .*colou?r|YOLO mode|Ripgrep is not|Reading prompt|WARNING: proceeding")


def plain(text: str) -> str:
    """No colour codes, and no halves of surrogate pairs, which JavaScript leaves when it cuts a string."""
    return _COLOUR.sub("", text).encode(errors="replace").decode().strip()


def beginning(text: str, limit: int = MESSAGE_LIMIT) -> str:
    text = plain(text)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def end(text: str, limit: int = MESSAGE_LIMIT) -> str:
    text = plain(text)
    return text if len(text) <= limit else "…" + text[1 - limit :]


def complaint(stderr: str) -> str:
    """The end of a program's stderr, less its help text, stack frames and greetings."""
    before_help = _HELP.split(plain(stderr), maxsplit=1)[0]
    return end("\n".join(line for line in before_help.splitlines() if not _NOISE.match(line)), MESSAGE_LIMIT - 100)


def one_line(text: str) -> str:
    return beginning(" ".join(text[:MESSAGE_LIMIT].split()), 200)


def exit_phrase(exit_code: int) -> str:
    return f"ended by signal {-exit_code}" if exit_code < 0 else f"exit code {exit_code}"
