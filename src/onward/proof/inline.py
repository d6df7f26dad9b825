"""Tests that live in the same file as the code: Rust's test modules, Python's test classes and doctests."""

import ast
import re

from onward.proof.source import end_of_statement, parse_python

_RUST_TESTS = re.compile(r"(?m)^(?:#\[.*\]\s*)*?#\[(?:cfg\(test\)|(?:\w+::)?test)\]")
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def split(path: str, text: str) -> tuple[str, str]:
    """The code, and the tests."""
    code, tests, at = "", "", 0
    for start, end in _rust_spans(text) if path.endswith(".rs") else _python_spans(text):
        if start >= at:
            code, tests, at = code + text[at:start], tests + text[start:end].rstrip() + "\n", end
    return code + text[at:], tests


def put_back(path: str, old: str, new: str) -> str:
    """The new code with the old tests."""
    was, (code, now) = split(path, old)[1], split(path, new)
    if not was or was.split() == now.split():
        return new
    head, guard, tail = code.partition("\nif __name__")
    return f"{head}\n{was}{guard}{tail}"


def put_back_doctests(old: str, new: str) -> str:
    was, now = _docstrings(old), _docstrings(new)
    for name in was.keys() & now.keys():
        examples = re.findall(r">>>.*(?:\n[ \t]*[^\s\"'>].*)*", was[name])
        if any(f"{example}\n" not in re.sub(r"[\"']{3}$", "\n", now[name]) for example in examples):
            new = new.replace(now[name], was[name], 1)
    return new


def _docstrings(text: str) -> dict[str, str]:
    tree = parse_python(text)
    return {
        getattr(node, "name", ""): ast.get_source_segment(text, node.body[0]) or ""
        for node in (ast.walk(tree) if tree else ())
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node) is not None
    }


def _rust_spans(text: str) -> list[tuple[int, int]]:
    return [(match.start(), end_of_statement(text, match.end(), rust=True)) for match in _RUST_TESTS.finditer(text)]


def _python_spans(text: str) -> list[tuple[int, int]]:
    tree = parse_python(text)
    starts = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", text)), len(text)]
    return [
        (starts[min(part.lineno for part in (node, *node.decorator_list)) - 1], starts[node.end_lineno or -1])
        for node in (tree.body if tree else ())
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        and (node.name.lower().startswith("test") or any("TestCase" in ast.dump(b) for b in getattr(node, "bases", ())))
    ]
