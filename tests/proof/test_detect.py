import pytest

from onward.proof import detect_check

NPM = {"package.json": '{"scripts": {"test": "jest"}}'}


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({}, None),
        (NPM, "npm test"),
        (NPM | {"pnpm-lock.yaml": ""}, "pnpm test"),
        ({"package.json": '{"scripts": {"test": "echo Error: no test specified && exit 1"}}'}, None),
        ({"package.json": "[", "a.test.mjs": ""}, "node --test"),
        ({"Cargo.toml": ""}, "cargo test"),
        ({"go.mod": ""}, "go test -v ./..."),
        ({"Makefile": "all:\ncheck: all\n"}, "make check"),
        ({"tests/test_a.py": "def test_a(): ..."}, "python3 -m pytest"),
        ({"pyproject.toml": "[tool.pytest]", "uv.lock": ""}, "uv run python -m pytest"),
        ({"test_a.py": "TestCase"}, "python3 -m unittest"),
        ({"tests/test_a.py": "TestCase"}, "python3 -m unittest discover -s tests"),
        ({"test.sh": ""}, "sh test.sh"),
    ],
)
def test_the_likely_test_command_is_found(tmp_path, files, command):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert detect_check(tmp_path) == command
