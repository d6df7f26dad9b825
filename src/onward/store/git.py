"""The one place where git is run."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from onward.refusal import Refusal

OLDEST = (2, 38)  # for `merge-tree --write-tree`, `hook run` and `core.fsync`
TIMEOUT = 600

# Variables such as GIT_DIR and GIT_INDEX_FILE would send a command to another repository, despite its folder.
_HARMLESS = re.compile(
    r"GIT_(CONFIG_(COUNT|KEY_\d+|VALUE_\d+|GLOBAL|SYSTEM|NOSYSTEM)|SSH.*|SSL_.*|HTTP_.*|ASKPASS|PROXY_COMMAND"
    r"|EXEC_PATH|LFS_.*|ALLOW_PROTOCOL|CEILING_DIRECTORIES|(AUTHOR|COMMITTER)_(NAME|EMAIL))"
)
_SETTINGS = (
    "core.fsync=committed,reference",  # by default git syncs nothing
    "core.fsmonitor=false",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "core.sparseCheckout=false",  # what is hidden stays hidden, but nothing of ours gets hidden
    "submodule.recurse=false",  # else a checkout discards changes inside submodules
    "log.showSignature=false",
    "gc.auto=0",
    "maintenance.auto=false",
)


class GitError(Refusal):
    pass


def scrubbed(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not name.startswith("GIT_") or _HARMLESS.fullmatch(name)}


def nul_list(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


class Git:
    """Git in one folder, with hooks off. `index` is a private index to use instead of the real one."""

    def __init__(self, folder: Path, env: Mapping[str, str] | None = None, index: Path | None = None) -> None:
        self.folder = folder
        self.env = scrubbed(os.environ if env is None else env)
        self._env = {**self.env, "LC_MESSAGES": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"}
        if index:
            self._env["GIT_INDEX_FILE"] = str(index)

    def run(
        self, *args: str, stdin: bytes = b"", ok: Iterable[int] = (0,), env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        settings = [part for setting in (*_SETTINGS, f"core.hooksPath={os.devnull}") for part in ("-c", setting)]
        try:
            # Its own session, so that Ctrl-C does not stop git in the middle of a write.
            done = subprocess.run(
                ["git", *settings, *args],
                cwd=self.folder,
                env={**self._env, **(env or {})},
                input=stdin,
                capture_output=True,
                timeout=TIMEOUT,
                start_new_session=True,
            )
        except FileNotFoundError as error:
            raise Refusal(f"cannot run git in {self.folder}: {error.filename} was not found.") from None
        except subprocess.TimeoutExpired:
            raise GitError(f"`git {args[0]}` gave no answer in {TIMEOUT // 60} minutes.") from None
        if done.returncode not in ok:
            said = (done.stderr or done.stdout).decode(errors="replace").strip()
            raise GitError(f"`git {args[0]}` failed in {self.folder}:\n{said[-2000:]}")
        return done

    def __call__(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        return os.fsdecode(self.run(*args, stdin=stdin, env=env).stdout).removesuffix("\n")

    def ask(self, *args: str) -> str | None:
        """The output, or None if git says no."""
        done = self.run(*args, ok=(0, 1, 128))
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def names(self, *args: str) -> list[str]:
        """The output of a command that was given -z."""
        return self(*args).split("\0")[:-1]

    def resolve(self, revision: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", revision)

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.ask("merge-base", "--is-ancestor", older, newer) is not None

    def changed(self, old: str, new: str) -> list[str]:
        return [] if old == new else self.names("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new)

    def read(self, tree: str, path: str) -> bytes | None:
        """A file as a checkout would write it."""
        done = self.run("cat-file", "--filters", f"{tree}:{path}", ok=(0, 128))
        return None if done.returncode else done.stdout

    def blobs(self, names: Iterable[str]) -> list[bytes | None]:
        """Many objects as they are stored, with one process."""
        wanted = list(names)
        data, at = self.run("cat-file", "--batch", "-z", stdin=nul_list(wanted)).stdout, 0
        found: list[bytes | None] = []
        for name in wanted:
            if data.startswith(missing := os.fsencode(name) + b" missing\n", at):
                found.append(None)
                at += len(missing)
                continue
            start = data.index(b"\n", at) + 1
            _, kind, *size = data[at:start].split()  # a submodule has no size, and no content
            at = start + int(size[0]) + 1 if size else start
            found.append(data[start : at - 1] if kind == b"blob" else None)
        return found

    def hooks_folder(self) -> Path:
        """Where the user's hooks are, though they are off for our own commands."""
        command = ["git", "rev-parse", "--path-format=absolute", "--git-path", "hooks"]
        done = subprocess.run(command, cwd=self.folder, env=self._env, stdin=subprocess.DEVNULL, capture_output=True)
        return Path(os.fsdecode(done.stdout).removesuffix("\n"))

    def require_version(self) -> None:
        version = self("version")
        if tuple(int(part) for part in re.findall(r"\d+", version)[:2]) < OLDEST:
            raise Refusal(f"Onward needs git {OLDEST[0]}.{OLDEST[1]} or later, and this is {version}. Upgrade git.")
