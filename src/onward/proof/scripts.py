"""Follow checks through npm scripts, make targets and scripts, and tell what judges from what is judged."""

import fnmatch
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache

from onward.proof import makefile
from onward.proof.manifests import npm_scripts
from onward.proof.paths import decode, is_test, join, named_as_check, stem
from onward.proof.shell import SHELLS, Call, calls

_INTERPRETER = re.compile(r"python[\d.]*|node|tsx|ts-node|bun|deno|ruby|perl|php|bats|source|\.")
_VARIABLE = re.compile(r"\$(\w+|\{.*?\})")
_NPM = {"npm", "pnpm", "yarn", "run-s", "run-p", "npm-run-all"}
_PRELOAD = {"-r", "--require", "--import", "--loader", "-c", "--config", "-p", "--test-reporter"}
_PROGRAM = re.compile(r"(__)?(main|app|cli|index|server|build|setup|install|deploy|start|manage|gen\w*|migrate)(__)?")
_TAKES_INPUT = re.compile(r"\$\{?[1@*#]|\bgetopts\b|\bargv\b|argparse|\bstdin\b|\binput\(")
_DEFINITION = re.compile(r"\b(?:def|function|class) +(\w+)")
_ASSERTIONS = re.compile(r"(?m)^\s*(function +)?(assert|expect|fail)\w* *\(\)")
_COMPARING = {"test", "[", "[[", "grep", "diff", "cmp"}
_OTHER_RUNNERS = {"tox", "nox", "bats", "rspec", "phpunit", "ava", "playwright", "ctest", "doctest"}


class Reach:
    """All that some commands come to, in one tree."""

    def __init__(
        self, commands: Sequence[str], read: Callable[[str], bytes | None], changed: Sequence[str], folder: str
    ) -> None:
        self.calls: list[tuple[Call, str]] = []  # each with the folder where it runs
        self.judges: set[str] = set()  # files whose content decides a check
        self.inline: set[str] = set()  # files given to a runner that may hold code as well as tests
        self.unwritten: list[str] = []  # globs of scripts that a check runs and that do not exist
        self.scripts: dict[str, set[str]] = defaultdict(set)  # by package.json or Makefile: what is run of it
        self._read, self._changed, self._folder = cache(read), changed, folder
        for command in commands:
            self._follow(command, folder)

    @property
    def programs(self) -> set[str]:
        return {call.name for call, _ in self.calls}

    @property
    def verdicts(self) -> set[str]:
        """The scripts and runners that give one."""
        return self.judges | {call.runner for call, _ in self.calls if call.runner}

    def _follow(self, script: str, cwd: str, home: str | None = None) -> None:
        """`home` is the folder of the script, if this is one."""
        for call in calls(script):
            self.calls.append((call, cwd))
            if call.name == "cd" and call.operands:
                cwd = self._folder if "$" in call.operands[0] else join(cwd, call.operands[0])
            elif call.name in _NPM or call.words[:2] == ("bun", "run"):
                self._npm(call, join(cwd, call.option("--prefix", "-C", "--dir", "--cwd") or ""))
            elif call.name in ("make", "gmake", "just"):
                self._make(call, join(cwd, call.option("-C", "--directory") or ""))
            else:
                self._program(call, cwd, home)

    def _npm(self, call: Call, cwd: str) -> None:
        wanted = ["test" if word == "t" else word for word in call.operands]
        manifests = [join(cwd, "package.json")]
        if any(re.match(r"-w|--workspace|-r$|--recursive|--filter|workspaces?$", word) for word in call.words):
            manifests += [path for path in self._changed if path.endswith("/package.json")]
        for manifest in manifests:
            scripts = npm_scripts(decode(self._read(manifest)))
            names = {name for word in wanted for name in [word, *fnmatch.filter(scripts, word)]}
            for name in sorted({prefix + name for name in names for prefix in ("", "pre", "post")}):
                if name not in self.scripts[manifest]:
                    self.scripts[manifest].add(name)
                    self._follow(scripts.get(name, ""), posixpath.dirname(manifest))
        if call.name != "npm" and call.operands and Call(call.words[1:], call.captured).runner:  # yarn jest
            self.calls.append((Call(call.words[1:], call.captured), cwd))

    def _make(self, call: Call, cwd: str) -> None:
        usual = makefile.NAMES[3:] if call.name == "just" else makefile.NAMES[:3]
        given = call.option("-f", "--file")
        paths = [join(cwd, name) for name in ([given] if given else usual)]
        path = next((path for path in paths if self._read(path) is not None), paths[-1])
        text = decode(self._read(path))
        included = [join(cwd, name) for line in re.findall(r"(?m)^-?include (.*)", text) for name in line.split()]
        entries = makefile.entries("\n".join([text, *(decode(self._read(name)) for name in included)]))
        values = (given, call.option("-C", "--directory"))
        targets = [word for word in call.operands if "=" not in word and word not in values and not word.isdigit()]
        targets = targets or makefile.default_target(entries)
        while targets:
            if (target := targets.pop()) not in self.scripts[path]:
                for name in (path, *included):
                    self.scripts[name].add(target)
                targets += [need for entry in entries if target in entry.names for need in entry.needs]
                self._follow(makefile.expand(entries, makefile.recipe(entries, target)), cwd)

    def _program(self, call: Call, cwd: str, home: str | None) -> None:
        def find(word: str) -> list[str]:
            return self._find(word, cwd, home)

        interpreted = call.name in SHELLS or bool(_INTERPRETER.fullmatch(call.name))
        operands = call.operands
        if call.runner or interpreted:
            for flag, value in re.findall(r"(?<!\S)(-[\w-]+)[ =]([^\s-]\S*)", " ".join(call.words)):
                if flag in _PRELOAD and call.name not in SHELLS and (call.runner or named_as_check(value)):
                    self.judges.update(find(value))
                    operands = [word for word in operands if word != value]
        if call.runner or call.name == "doctest":
            for path in (path for word in operands for path in find(word.partition("::")[0])):
                mixed = path.endswith(".py") and not named_as_check(path.removeprefix(self._folder))
                (self.inline if mixed else self.judges).add(path)
        elif call.name in ("diff", "cmp"):
            sides = [path for word in operands for path in find(word)]
            made = [word for word in operands if not find(word) and join(cwd, word) in self._changed]
            if len(sides) == 1 and not made and not sides[0].endswith(".md"):  # output against its golden file
                self.judges.update(sides)
        elif words := (operands if interpreted else call.words):
            paths = find(words[0])
            if not paths and (interpreted or "/" in words[0]):
                self.unwritten.append("/" + join(cwd, _VARIABLE.sub("*", words[0])))
            for path in paths:
                text = decode(self._read(path))
                if path not in self.judges and self._judges(path, text, call, len(words) > 1, home is not None):
                    self.judges.add(path)
                    self._follow(text if is_shell(path, text) else _spawned(text), cwd, posixpath.dirname(path))

    def _find(self, word: str, cwd: str, home: str | None) -> list[str]:
        """The files that a word may stand for. A leading variable is taken for the script's or project's folder."""
        word, rooted = re.subn(r"^\$\{?[\w%/*]+?\}?/", "", word)
        word = _VARIABLE.sub("*", word)
        if word.startswith("/") or not re.search(r"\w", word) or len(word) > 200 or "\n" in word:
            return []
        folders = [cwd] if home is None else [home, cwd] if rooted else [cwd, home]
        for path in (join(folder, name) for folder in folders for name in (word, word.replace(".", "/") + ".py")):
            found = fnmatch.filter(self._changed, path) if "*" in path else [path]
            if found := [path for path in found if not path.startswith("../") and self._read(path) is not None]:
                return found
        return []

    def _judges(self, path: str, text: str, call: Call, has_arguments: bool, nested: bool) -> bool:
        """Whether a script that a check runs gives a verdict, or is the program under test."""
        path = path.removeprefix(self._folder)
        if is_test(path) or re.fullmatch(r"(run[-_]?)?(tests?|checks?|verify|ci)", stem(path)):
            return True
        if named_as_check(path):  # though `check_links.py docs | grep 3` is a program at work
            return not (has_arguments and (call.captured or nested))
        shell = is_shell(path, text)
        if runs_tests(text if shell else _spawned(text)) or _ASSERTIONS.search(text):
            return True
        if call.captured or call.name in (".", "source") or _PROGRAM.fullmatch(stem(path)):
            return False
        if has_arguments or _TAKES_INPUT.search(text):
            return False
        if shell:
            return any(inner.name in _COMPARING for inner in calls(text))
        own_code = [
            name for name in _DEFINITION.findall(text) if not re.match(r"(?i)main|test|check|expect|fail", name)
        ]
        return not own_code and bool(re.search(r"\bassert|\bexit\(.*[1-9]|SystemExit|\bthrow\b", text))


def runs_tests(script: str) -> bool:
    return any(
        call.runner or call.name in _OTHER_RUNNERS or (call.name in ("npm", "make") and "test" in call.words)
        for call in calls(script)
    )


def is_shell(path: str, text: str) -> bool:
    if text.startswith("#!"):
        return bool(re.match(r"#!.*sh\b", text))
    return posixpath.splitext(path)[1] in ("", ".sh", ".bash") and "\0" not in text


def _spawned(program: str) -> str:
    """The commands that a Python or JavaScript program starts, where it spells them out."""
    found = re.findall(r"\b(?:run|call|check_call|system|execSync|spawnSync|execFileSync)\((.*)", program)
    commands = [
        " ".join(re.findall(r"""["']([^"']*)["']""", line.replace("sys.executable", "'python'"))) for line in found
    ]
    return "\n".join(commands + ["pytest"] * ("pytest.main(" in program))
