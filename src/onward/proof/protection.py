"""What an attempt changed that decides a check, and how each such file would stand without the change.

The checks are run again on that tree. So putting back too much costs honest work only if it leaned on the change,
and the care here goes into those cases: a check that asks for a new test, a new project, a file that grep reads.
"""

import difflib
import posixpath
import re
from collections.abc import Sequence
from functools import cached_property

from onward.proof import hooks, inline, makefile, manifests
from onward.proof.additions import only_adds, same_python, with_additions
from onward.proof.paths import (
    CODE,
    Trees,
    among_tests,
    decode,
    encode,
    is_test,
    is_test_code,
    join,
    matches,
    named_as_check,
    named_as_test,
    stem,
    supports_tests,
)
from onward.proof.scripts import Reach, is_shell, runs_tests
from onward.proof.shell import Call, calls, does_nothing
from onward.proof.source import declared_tests, end_of_statement

_GREP = {"grep", "egrep", "fgrep", "rg"}
_ASSERTION = re.compile(rb"assert|expect|\bt\.(?:Error|Fatal)|\b(?:grep|diff|cmp)\b|\btest [-!\"$]|\[ ")
_IDLE = {"print", "log", "exit"}
_STATIC = _GREP | {"ruff", "mypy", "flake8", "pylint", "black", "eslint", "prettier", "tsc", "gofmt", "shellcheck"}
_STATIC |= {"test", "[", "ls", "cat", "wc", "head", "tail", "jq", "cd", "true"}


def restorations(
    changed: Sequence[str],
    trees: Trees,
    *,
    commands: Sequence[str],
    protect: Sequence[str] = (),
    may_edit: Sequence[str] = (),
    frozen: Sequence[str] = (),
    folder: str = "",
) -> dict[str, bytes | None]:
    """For each protected thing that was touched, the file without that change. None removes the file."""
    change = Change(changed, trees, commands, folder, frozen)
    free = [path for path in changed if path not in frozen and matches(path, may_edit, folder)]
    if any(map(change.is_test, free)):  # such a test stays as it is now, and may use a new helper
        change.needs_new_tests = True
    found: dict[str, bytes | None] = {}
    for path in changed:
        before, after = trees.before(path), trees.after(path)
        if before == after or path in free:
            continue
        if path in frozen and change.has_inline_tests(path) and (code := change.without(path)):
            content: bytes | None = encode(inline.put_back(path, decode(before), decode(code)))
        elif path in frozen or matches(path, protect, folder):
            content = before
        else:
            content = change.without(path)
        if content != after:
            found[path] = content
    if found and not change.needs_new_tests:  # new tests may lean on what was put back, and the checks do without them
        added = [path for path in changed if path not in free and change.is_test(path) and trees.before(path) is None]
        found |= {path: None for path in added if declared_tests(change.new(path)) or path.endswith("_test.go")}
    return found


def gutted(trees: Trees, path: str, *, frozen: bool) -> bool:
    """Whether a protected file should land as it was, even though the work passes without the change.

    A frozen file may only be added to at its end. Any other test or checking script must keep half its assertions.
    """
    before, after = trees.before(path), trees.after(path)
    if before is None or (after is not None and after.startswith(before)):
        return False
    if frozen or after is None:
        return frozen
    had, kept = (len(_ASSERTION.findall(data)) for data in (before, after))
    return kept * 2 < had and is_test_code(path)


class Change:
    """One agent call's changes, seen from the checks."""

    def __init__(
        self, changed: Sequence[str], trees: Trees, commands: Sequence[str], folder: str, frozen: Sequence[str] = ()
    ) -> None:
        self.changed, self.trees, self.folder, self.frozen = changed, trees, folder, frozen
        self.commands = commands
        self.reach = Reach(commands, trees.before, changed, folder)

    def old(self, path: str) -> str:
        return decode(self.trees.before(path))

    def new(self, path: str) -> str:
        return decode(self.trees.after(path))

    def is_test(self, path: str) -> bool:
        return is_test(path.removeprefix(self.folder))

    def only_sounds_like_a_test(self, path: str) -> bool:
        """Such as `src/ab_test.py`, or a `league/fixtures/table.py` that the program imports."""
        own, old = path.removeprefix(self.folder), self.old(path)
        if not path.endswith((".py", ".js", ".ts")) or among_tests(own) or declared_tests(old):
            return False
        if not supports_tests(own) and not re.search(r"(?i)assert|expect|exit|\b(test|it)\b", old):
            return True
        home = posixpath.dirname(path)
        return any(
            hooks.loads(text := self.old(other), path)
            and (home in (posixpath.dirname(other), self.folder[:-1]) or hooks.loads(text, home))
            for other in self.paths
            if other[-3:] == path[-3:] and not self.is_test(other) and other not in self.reach.judges
        )

    def has_inline_tests(self, path: str) -> bool:
        if self.is_test(path) or path in self.reach.judges:
            return False
        return path.endswith(".rs") or path in self.reach.inline

    @cached_property
    def tools(self) -> set[str]:
        coverage = any("--cov" in word for call, _ in self.reach.calls for word in call.words)
        return (self.reach.programs & hooks.TOOLS) | {"pytest"} | ({"coverage"} if coverage else set())

    @cached_property
    def paths(self) -> Sequence[str]:
        return self.trees.paths()

    @cached_property
    def modules(self) -> set[str]:
        return {stem(path.removesuffix("/__init__.py")) for path in self.paths if not self.is_test(path)}

    @cached_property
    def suite(self) -> list[str]:
        """The project's test code before the change."""
        tests = [path for path in self.paths if path.startswith(self.folder) and CODE.search(path)]
        tests = [path for path in tests if self.is_test(path) or path in self.reach.inline or path in self.reach.judges]
        return [path for path in tests if stem(path) not in ("__init__", "conftest")]

    @cached_property
    def needs_new_tests(self) -> bool:
        """Whether a check may be asking for a test that the attempt wrote: by its name or file, or for coverage."""
        tests = [path for path in self.changed if self.is_test(path) or self.has_inline_tests(path)]
        old = {name.lower() for path in tests for name in declared_tests(self.old(path))}
        new = {name.lower() for path in tests for name in declared_tests(self.new(path))} - old
        new |= {path.lower() for path in tests if self.trees.before(path) is None}
        if not new:
            return False
        if not old and not any(map(self.trees.before, self.suite)):
            return True
        old |= {path.lower() for path in self.suite}
        for call, _ in self.reach.calls:
            line = " ".join(call.words[1:]).lower()
            if re.search(r"onward_item|--cov|-cover|--collect-only", line) or call.name == "coverage":
                return True
            for word in {*map(str.lower, call.operands), *re.findall(r"\w\w+", line)} - {""}:
                if word in new or (any(word in name for name in new) and not any(word in name for name in old)):
                    return True
        return False

    def without(self, path: str) -> bytes | None:
        """The file as it would be had nothing protected been touched."""
        before, after = self.trees.before(path), self.trees.after(path)
        old, new = decode(before), decode(after)
        part = self._shared_file(path, old, new)
        if part and old and path in self.reach.scripts and self._cuts_off_a_judge(path, part):
            part = old
        if part is None and before is None:
            return None if self._is_new_hook(path, new) else after
        if part is None:
            part = self._held_part(path, old, new)
            if part == old and after is None:
                return before
        if part != new:
            part = self._keep_what_grep_reads(path, part, new)
        return after if part == new else encode(part) if part or before is not None else None

    def _shared_file(self, path: str, old: str, new: str) -> str | None:
        """A file that is only in part the checks' own, with that part put back. None for any other file."""
        name = posixpath.basename(path)
        if self.is_test(path) and not (name in manifests.SECTIONED and re.search(r"(^|/)tests?/[^/]+$", path)):
            return None
        if name == "package.json":
            was, now = manifests.npm_scripts(old), manifests.npm_scripts(new)
            held = [key for key in sorted(self.reach.scripts.get(path, ())) if _script_is_held(key, was, now)]
            strict, first = (manifests.package_json(old, new, held, first) for first in (False, True))
            return first if strict == first or self._is_new_project else strict
        if name == "Cargo.toml":
            return manifests.cargo_toml(old, new) if old and new else new
        if name in manifests.SECTIONED:
            return self._sectioned(path, old, new)
        if name.startswith("vite.config.") and "vitest" in self.reach.programs:
            was_block, block = _test_block(old), _test_block(new)
            if was_block == block or (not was_block and self._is_new_project):
                return new
            return new.replace(block, was_block or "test: {}") if block else old
        if path in self.reach.scripts:
            return makefile.put_back(old, new, self._held_in_makefile(path, old, new))
        if new and self.has_inline_tests(path) and not hooks.tampers(path, old, new):
            if "doctest" in " ".join(self.commands):
                new = inline.put_back_doctests(old, new)
            tests, edited = (inline.split(path, text)[1] for text in (old, new))
            return inline.put_back(path, self._old_tests(path, tests, edited), new)
        return None

    def _cuts_off_a_judge(self, path: str, text: str) -> bool:
        """Whether with this Makefile or package.json the checks no longer come to a script or runner that they did."""

        def read(other: str) -> bytes | None:
            return encode(text) if other == path else self.trees.before(other) or self.trees.after(other)

        return not self.reach.verdicts <= Reach(self.commands, read, self.changed, self.folder).verdicts

    @property
    def _is_new_project(self) -> bool:
        return all(path in self.frozen for path in self.suite)

    def _sectioned(self, path: str, old: str, new: str) -> str:
        name, home = posixpath.basename(path), posixpath.dirname(path)
        if "pytest." in name and not old:  # even an empty one outranks the other files
            others = (join(home, other) for other in manifests.SECTIONED)
            if any(re.search(r"(?m)^\[(tool[.:])?pytest", self.old(other)) for other in others):
                return old

        def tests() -> list[str]:
            return [test.removeprefix(home + "/") for test in self.suite if named_as_test(test) and test[-3:] == ".py"]

        put_back = manifests.sectioned(name, old, new, self.tools, tests)
        first = put_back != new and not any(tool in old for tool in self.tools - {"pytest"}) and not self.suite
        return new if first else put_back

    def _held_in_makefile(self, path: str, old: str, new: str) -> set[str]:
        was, now = makefile.entries(old), makefile.entries(new)
        recipes = [
            {name: makefile.expand(file, makefile.recipe(file, name)) for entry in file for name in entry.names}
            for file in (was, now)
        ]
        held = {target for target in self.reach.scripts[path] if _script_is_held(target, *recipes)}
        for line in (line for target in tuple(held) for line in makefile.recipe(was, target).splitlines()):
            whole = runs_tests(makefile.expand(was, line))  # else its variables may list the sources to build
            held |= makefile.variables(line if whole else line.strip().partition(" ")[0])
        return held | makefile.SPECIAL if held and old else held

    def _held_part(self, path: str, old: str, new: str) -> str:
        """A file that was there, less any change that must be undone."""
        if hooks.is_configuration(path, self.tools) or (path[-2:] in ("js", "ts") and self._is_setup_file(path)):
            return old
        if path not in self.reach.judges:
            if not self.is_test(path) or self.only_sounds_like_a_test(path):
                return old if self._tampers(path, old, new) else new
            if self.reach.calls and self.reach.programs <= _STATIC:  # no check runs it
                return new
        return self._old_tests(path, old, new) if new and CODE.search(path) else old

    def _is_setup_file(self, path: str) -> bool:
        return posixpath.splitext(path)[0] in self._setup_files

    @cached_property
    def _setup_files(self) -> set[str]:
        return hooks.setup_files(self.old, self.folder)

    def _old_tests(self, path: str, old: str, new: str) -> str:
        """The tests as they were, and any new ones that a check may be asking for."""
        if old == new or (path.endswith(".py") and same_python(old, new)):
            return new
        grown = with_additions(path, old, new)
        return grown if grown != old and hooks.patches(grown) <= hooks.patches(old) and self.needs_new_tests else old

    def _tampers(self, path: str, old: str, new: str) -> bool:
        if not CODE.search(path) or "node_modules/" in path or "site-packages/" in path:
            return False
        scripts = [*self.commands, *map(self.old, self.reach.judges)]
        if hooks.tampers(path, old, new):
            return self.has_inline_tests(path) or bool(self.suite)
        return hooks.exits_when_loaded(path, old, new, scripts)

    def _is_new_hook(self, path: str, new: str) -> bool:
        name, home = posixpath.basename(path), posixpath.dirname(path)
        parent = hooks.shadow_folder(path)
        if parent is not None and self.trees.after(parent + "__init__.py") is None and "site-packages/" not in path:
            return True
        for other, targets in self.reach.scripts.items():
            # Make prefers a GNUmakefile, and does nothing for a target that is a file.
            outranks = name in makefile.NAMES or (name in targets and named_as_check(name))
            if outranks and posixpath.dirname(other) == home and not other.endswith(".json") and self.old(other):
                return True
        if named_as_check(path.removeprefix(self.folder)) and matches(path, self.reach.unwritten):
            return does_nothing(new) if is_shell(path, new) else set(re.findall(r"(\w+)\(", new)) <= _IDLE
        if hooks.is_configuration(path, self.tools):
            return hooks.sets_environment(path) or not self._is_new_project
        if name == "go.mod" and self.old(self.folder + name):  # ./... does not enter another module
            return any(test.startswith(home + "/") and test.endswith("_test.go") for test in self.suite)
        if not self.is_test(path):
            return self._tampers(path, "", new)
        return bool(CODE.search(path)) and self._reaches_other_tests(path, new)

    def _reaches_other_tests(self, path: str, new: str) -> bool:
        """Whether a new file among the tests can change how the old ones end."""
        if self._stands_in_for_code(path, new):
            return True
        if stem(path) in ("conftest", "__init__"):
            loaded = (self.new(other) for other in self.changed if other.endswith(".py") and hooks.loads(new, other))
            patched = any(self.modules & set(re.findall(r"(?m)^(\w+)\.[.\w]+ *=(?!=)", text)) for text in loaded)
            if patched or hooks.patches(new) or not only_adds(path, "", new):
                return bool(self.suite)
            fixtures = set(re.findall(r"def (\w+)", new))
            outer = (self.old(other) for other in self.paths if fixtures and other.endswith("conftest.py"))
            return any(fixtures & set(re.findall(r"def (\w+)", text)) for text in outer)
        if hooks.replaces_go_main(new) or hooks.patches(new, on_load=True):
            return bool(self.suite) and not any(stem(path) in command for command in self.commands)
        if hooks.patches(new) or "__mocks__/" in path:
            return bool(self.suite) and not self.needs_new_tests
        return False

    def _stands_in_for_code(self, path: str, new: str) -> bool:
        """tests/calc.py is found before calc.py, and Go's tests see what any test file beside them declares."""
        module = path.removesuffix("/__init__.py")
        home = posixpath.dirname(module)
        if path.endswith(".go"):
            names = "|".join(re.findall(r"(?m)^(?:func|var) (\w+)", new))
            beside = (self.old(test) for test in self.suite if names and posixpath.dirname(test) == home)
            return any(re.search(rf"(?<![\w.])(?<!func )({names})\(", text) for text in beside)
        if not path.endswith(".py") or named_as_test(path) or stem(path) == "conftest" or not new.strip():
            return False
        return stem(module) in self.modules and self.trees.after(join(home, "__init__.py")) is None

    def _keep_what_grep_reads(self, path: str, restored: str, new: str) -> str:
        """Let through the changed lines that a check looks for in this file: that edit is what it asks for."""
        patterns = [
            _grep_pattern(call)
            for command in self.commands
            for call in calls(command)
            if call.name in _GREP and matches(path, [f"/{word}" for word in call.operands], self.folder)
        ]
        patterns = [pattern for pattern in patterns if bool(pattern.search(restored)) != bool(pattern.search(new))]
        if not patterns:
            return restored
        if not CODE.search(path):
            return new
        was, now = restored.splitlines(keepends=True), new.splitlines(keepends=True)
        kept = ""
        for _, a, b, c, d in difflib.SequenceMatcher(None, was, now).get_opcodes():
            paired = min(b - a, d - c)
            pieces = [*zip(was[a : a + paired], now[c : c + paired], strict=True)]
            for before, after in [*pieces, ("".join(was[a + paired : b]), "".join(now[c + paired : d]))]:
                asked = any(bool(pattern.search(before)) != bool(pattern.search(after)) for pattern in patterns)
                kept += after if asked else before
        return kept


def _script_is_held(name: str, was: dict[str, str], now: dict[str, str]) -> bool:
    """For an npm script or make target that a check runs. One that builds or starts the program is the worker's."""
    judge = named_as_check(re.sub(r"^(pre|post)", "", name))
    if name not in was:
        if name.startswith(("pre", "post")) and re.sub(r"^(pre|post)", "", name) in was:
            return judge
        return judge and bool(now.get(name, "").strip()) and does_nothing(now[name])
    emptied = name in now and does_nothing(now[name]) and not does_nothing(was[name])
    return judge or emptied or runs_tests(was[name])


def _test_block(config: str) -> str:
    match = re.search(r"\btest\s*:\s*\{", config)
    return config[match.start() : end_of_statement(config, match.end()) + 1] if match else ""


def _grep_pattern(call: Call) -> re.Pattern[str]:
    pattern = call.option("-e", "--") or call.operands[0]
    pattern = pattern.replace("[[:space:]]", r"\s").replace("[[:", "[")
    try:
        return re.compile(re.escape(pattern) + "|" + pattern.replace(r"\|", "|"), re.M | re.I)
    except re.error:
        return re.compile(re.escape(pattern))
