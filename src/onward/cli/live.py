"""How a run shows itself on a terminal: narration scrolls above a panel of what is happening now."""

import os
import re
import sys
import textwrap
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO, cast

from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.live import Live
from rich.text import Text

from onward.cli.narration import Line, narrate, remedies
from onward.cli.screen import Lines
from onward.core.events import Event
from onward.core.state import State
from onward.errors import plain, redact
from onward.runner import words
from onward.runner.session import Session
from onward.runner.summary import QUIET
from onward.store.flight import Activity
from onward.store.memory import one_line

FRAMES = 4  # a second
MOST_NEEDS = 3
_STYLES = {"plain": "", "quiet": "dim", "good": "green", "bad": "red", "attention": "yellow"}
_PARTS = {"passed": "green", "waiting": "yellow", "blocked": "red", "skipped": "dim"}
_COMMAND = re.compile(r"(?:See it: |Get it back: |(?<=: ))(?:git|onward|--[a-z-]+) .*?(?=\. |$)")


class _Terminal:
    """Stdout, less its errors: a terminal that has gone away must not stop a run from cleaning up."""

    @property
    def encoding(self) -> str:
        return sys.stdout.encoding

    def write(self, text: str) -> None:
        try:
            sys.stdout.write(text)
            sys.stdout.flush()
        except OSError:
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def flush(self) -> None:
        pass


class _Console(Console):
    def show_cursor(self, show: bool = True) -> bool:
        """Never hide it: after kill -9, nothing would bring it back."""
        return False


class LiveView(Lines):
    def __init__(self) -> None:
        self._session: Session | None = None
        self._console = _Console(
            file=cast("IO[str]", _Terminal()),
            force_terminal=True,
            force_interactive=True,
            color_system=None if os.environ.get("NO_COLOR") else "standard",
        )
        self._live = Live(
            console=self._console,
            get_renderable=self._panel,
            refresh_per_second=FRAMES,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def watch(self, session: Session) -> None:
        self._session = session
        self._live.start(refresh=True)

    def say(self, text: str) -> None:
        self._print([Line(text)])

    def hear(self, event: Event, state: State) -> None:
        self._print(narrate(event, state))

    def _print(self, lines: list[Line]) -> None:
        width = self._console.width
        if rows := [Text(row, _STYLES[line.tone]) for line in lines for row in wrapped(line.text, width)]:
            self._console.print(Text("\n").join(rows), soft_wrap=True)

    def _panel(self) -> RenderableType:
        """The refresh thread calls this, so it takes no lock: a state never changes."""
        if not (session := self._session):
            return ""
        secrets = session.site.secrets
        jobs = [
            Activity(job.item, job.doing, job.since, job.heard, redact(job.action, secrets))
            for job in list(session.site.activities.values())
        ]
        return Group(*panel(session.state, jobs, time.time(), self._console.options), "")


def wrapped(text: str, width: int) -> Iterator[str]:
    """Lines are broken between words, but never inside a command, which someone may copy."""
    for line in plain(text).split("\n"):
        glued = _COMMAND.sub(lambda command: command[0].replace(" ", "\0"), line)
        rows = textwrap.wrap(glued, width, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)
        yield from (row.replace("\0", " ") for row in rows or [""])


def panel(state: State, jobs: Sequence[Activity], now: float, screen: ConsoleOptions) -> list[Text]:
    """Each line fits the screen's width, and all of them its height."""
    width, head = screen.size.width - 1, [Text(), _progress(state, now, screen)]
    notes = [Text(line.text, _STYLES[line.tone]) for line in _notes(state, now, idle=not jobs)]
    room = max(1, screen.size.height - len(head) - len(notes) - 2)
    spinner = "|/-\\" if screen.ascii_only else "⠋⠙⠸⠴⠦⠇"
    rows = list(_jobs(state, jobs[:room], now, width, spinner[int(now * FRAMES) % len(spinner)]))
    more = [Text(f"  and {len(jobs) - room} more", "dim")] if jobs[room:] else []
    lines = [*head, *rows, *more, *notes]
    for line in lines:
        line.truncate(width, overflow="crop" if screen.ascii_only else "ellipsis")
    return lines


def _progress(state: State, now: float, screen: ConsoleOptions) -> Text:
    counts, total, limits = Counter[str](map(state.status, state.items)), len(state.items), state.run.policy.limits
    facts = [Text(f"{counts['passed']} of {total} passed", "bold")]
    facts += [Text(f"{counts[name]} {name}", _PARTS[name]) for name in list(_PARTS)[1:] if counts[name]]
    if state.usage.cost_usd is not None:
        facts.append(Text(f"${state.usage.cost_usd:.2f}" + (f" of ${limits.max_cost:g}" if limits.max_cost else "")))
    elif state.usage.tokens:
        facts.append(Text(f"{state.usage.tokens:,} tokens"))
    facts.append(Text(words.duration(now - (state.run.started or now)), "dim"))
    text = Text("  ").join(facts)
    length = max(8, min(screen.size.width // 3, screen.size.width - text.cell_len - 3))
    full, empty = "#." if screen.ascii_only else "━─"
    bar, behind = Text(), 0
    for name, style in _PARTS.items():
        behind += counts[name]
        bar.append(full * (-(-length * behind // max(1, total)) - len(bar)), style)
    return Text.assemble(bar, (empty * (length - len(bar)), "dim"), "  ", text)


def _jobs(state: State, jobs: Sequence[Activity], now: float, width: int, spinner: str) -> Iterator[Text]:
    names = [Text(one_line(job.item or "run", 20), "bold") for job in jobs]
    doings = [Text(one_line(_doing(state, job), 34), "cyan") for job in jobs]
    for column in (names, doings):
        for cell in column:
            cell.align("left", max(other.cell_len for other in column))
    for job, name, doing in zip(jobs, names, doings, strict=True):
        silence = now - job.heard
        heard = (f"silent {words.duration(silence):>6}", "yellow" if silence > QUIET else "dim")
        times = Text.assemble(f" {words.duration(now - job.since):>6}  ", heard)
        title = state.items[job.item].title if job.item in state.items else ""
        action = (one_line(job.action or title, 400), "" if job.action else "dim")
        row = Text.assemble((spinner, "cyan"), " ", name, "  ", doing, "  ", action)
        row.truncate(max(1, width - times.cell_len), overflow="ellipsis", pad=True)
        yield row + times


def _doing(state: State, job: Activity) -> str:
    """The gate's tasks belong to the attempt that has just ended."""
    progress = state.progress(job.item or "")
    in_gate = progress.cycle and progress.cycle.report and not job.doing.startswith("attempt")
    return f"attempt {progress.attempts}, {job.doing}" if in_gate else job.doing


def _notes(state: State, now: float, *, idle: bool) -> Iterator[Line]:
    if state.run.halt:
        yield Line("Stopping: ending what runs, and saving its work", "attention")
    elif state.hold > now:
        left, reason = words.duration(state.hold - now), one_line(state.hold_reason, 400)
        yield Line(f"Next try in {left}, at {words.clock(state.hold)}: {reason}", "attention")
    elif state.run.paused:
        yield Line("Pausing when this cycle is over", "attention")
    elif idle and state.run.policy.wait and not state.active and state.having("waiting", "blocked"):
        yield Line("Waiting for a person. In another terminal:", "attention")
    needs = state.having("waiting", "blocked")
    for item in needs[:MOST_NEEDS]:
        command = next(iter(remedies(state, item).values()))
        yield Line(one_line(f"! {command} # {state.progress(item).reason}", 400), "attention")
    if needs[MOST_NEEDS:]:
        yield Line(f"  and {len(needs) - MOST_NEEDS} more: onward status", "quiet")
