"""A guess at a project's test command. It is only ever suggested."""

import re
from pathlib import Path

from onward.proof.manifests import npm_scripts


def detect_check(folder: Path) -> str | None:
    def text(*names: str) -> str:
        return "\n".join((folder / name).read_text(errors="replace") for name in names if (folder / name).is_file())

    def found(*globs: str) -> list[str]:
        return [str(path.relative_to(folder)) for glob in globs for path in sorted(folder.glob(glob))[:20]]

    if "test" in npm_scripts(text("package.json")):
        return "pnpm test" if found("pnpm-lock.yaml") else "yarn test" if found("yarn.lock") else "npm test"
    if found("Cargo.toml"):
        return "cargo test"
    if found("go.mod"):
        return "go test -v ./..."  # without -v it prints no counts
    if target := re.search(r"^(test|check) *:(?!=)", text("Makefile"), re.M):
        return f"make {target[1]}"
    tests = found("test_*.py", "*_test.py", "test*/**/test*.py")
    configured = "pytest" in text("pyproject.toml", "setup.cfg", "tox.ini") or found("pytest.ini", "conftest.py")
    if tests or configured:
        python = "python3"
        for sign, command in (("uv.lock", "uv run python"), ("poetry.lock", "poetry run python"), (".venv", "")):
            if found(sign):
                python = command or ".venv/bin/python"
                break
        if found("manage.py") and not configured:
            return f"{python} manage.py test"
        if configured or "pytest" in text(*tests) or "TestCase" not in text(*tests):
            return f"{python} -m pytest"
        top, nested, _ = tests[0].partition("/")
        return f"{python} -m unittest" + (f" discover -s {top}" if nested and not found(f"{top}/__init__.py") else "")
    if found("*.test.*js", "test/*.*js"):
        return "node --test"
    return next((f"sh {script}" for script in found("test.sh", "run_tests.sh", "check.sh")), None)
