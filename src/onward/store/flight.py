"""What is in flight in this checkout: the lock, the record that outlives a crash, and the heartbeat."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec
import psutil

from onward.core.values import Reply, Report, Role, Value, Work
from onward.refusal import Refusal
from onward.store.disk import make_folder, read_lines, replace_file
from onward.store.project import Project, slug

T = TypeVar("T")


class Flight(msgspec.Struct, frozen=True):
    """A run that has not cleaned up yet."""

    tag: str  # in the environment of every process that it starts
    pid: int
    born: float  # with the pid, this names one process
    started: float

    def alive(self) -> bool:
        try:
            process = psutil.Process(self.pid)
            return abs(process.create_time() - self.born) < 2 and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False


class Finished(Value, frozen=True):
    """An agent call that is over. Noted at once, so that a crash before its work is in git does not waste it."""

    role: Role
    reply: Reply
    seconds: float
    report: Report
    check: str  # the command that its report names
    work: Work | None = None  # filled in by recovery


class Lease(Value, frozen=True):
    """A workspace in the loop's hands. The last whole line of its log counts."""

    root: str
    tip: str
    branch: str
    plan: str
    prefix: str
    in_place: bool = True
    item: str | None = None
    call: str | None = None  # the name of the latest agent call's logs
    agent: str | None = None
    finished: Finished | None = None
    spared: tuple[bytes, ...] = ()  # paths that a person changed after the crash; they need not be text


class Activity(msgspec.Struct):
    """One task in flight, for people to watch."""

    item: str | None
    doing: str
    since: float
    heard: float  # its last sign of life
    action: str = ""


class LastRun(msgspec.Struct, frozen=True):
    """Lets `status` and the like find the plan and the branch with no flags."""

    plan: str
    branch: str
    checked_out: str | None
    command: str
    overrode: bool = False  # the plan was not simply the one that the config names


def last_run_file(project: Project) -> Path:
    """A repository may hold several projects."""
    return project.private / f"last-run-{slug(project.prefix or 'top')}.json"


def load(path: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def save(path: Path, value: object) -> None:
    replace_file(path, msgspec.json.encode(value))


def read_flight(project: Project) -> Flight | None:
    return load(project.private / "flight.json", Flight)


def take_off(project: Project, tag: str) -> None:
    beat(project, [])
    save(project.private / "flight.json", Flight(tag, os.getpid(), psutil.Process().create_time(), time.time()))


def touch_down(project: Project) -> None:
    (project.private / "flight.json").unlink(missing_ok=True)


def read_lease(home: Path) -> Lease | None:
    lines = read_lines(home / "lease.jsonl")
    try:
        return msgspec.json.decode(lines[-1], type=Lease) if lines else None
    except msgspec.DecodeError as error:
        raise Refusal(f"{home / 'lease.jsonl'} is damaged ({error}). Delete its last line.") from None


def heartbeat_file(project: Project) -> Path:
    return project.private / "heartbeat.json"


def beat(project: Project, activities: list[Activity]) -> None:
    draft = project.private / "heartbeat.tmp"
    draft.write_bytes(msgspec.json.encode(activities))
    draft.replace(heartbeat_file(project))


def last_beat(project: Project) -> float:
    try:
        return heartbeat_file(project).stat().st_mtime
    except FileNotFoundError:
        return 0


@contextmanager
def locked(project: Project) -> Iterator[None]:
    """One run to a checkout. The system frees the lock when its holder dies, however it dies."""
    make_folder(project.private)
    with (project.private / "lock").open("a+") as file:
        for tries_left in reversed(range(10)):  # a child that a dead run had just forked holds it for an instant
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if not tries_left:
                    file.seek(0)
                    raise Refusal(
                        f"another run holds this checkout: {file.read().strip() or 'it is just starting'}. "
                        "Watch it: onward status. Stop it: onward pause"
                    ) from None
                time.sleep(0.03)
        file.truncate(0)
        file.write(f"process {os.getpid()} on {os.uname().nodename}, since {time.strftime('%Y-%m-%d %H:%M:%S')}\n")
        file.flush()
        yield
