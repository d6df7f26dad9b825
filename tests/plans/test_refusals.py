"""Bad input gets one message with the file, the place and the fix."""

import pytest

from onward.plans import source
from onward.refusal import Refusal
from tests.plans.reading import read, refusal


def item(id, **more):
    return {"id": id, "title": "x", "passes": False, **more}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("// soon\n", "no items"),
        ("[]", "no items"),
        ({"userStories": []}, "no items"),
        ('[{"id": "f1",', "line 1, column 14: broken JSON: the file ends too early"),
        ("[\r\n{'id': 1}]", "line 2, column 2: broken JSON: found '"),
        ('[{"title": "C:\\Users"}]', "Write it twice"),
        ('[{"title": "a", "passes": false}]]', "column 34: broken JSON: text follows"),
        ('[{"title": "a", "passes": false,\n "passes": true}]', "line 2, column 2: the key 'passes' is given twice"),
        ('[\n<<<<<<< HEAD\n{"title": "a"}\n=======\n>>>>>>> b\n]', "line 2, column 1: a merge conflict"),
        (b"PK\x03\x04\x14\0\0\0", "binary data"),
        ('[{"title": "é'.encode() + b'\xff"}]', "line 1, column 14: this is not UTF-8"),
        ([item("a"), item("a")], "column 53: the id 'a' is already used on line 1"),
        ([item(1), item("1")], "already used"),
        ([item("a\nb")], "one line of text"),
        ([item(["a"])], "one line of text"),
        (
            [item("login"), item("b", depends_on=["logn"])],
            "'b' depends on 'logn', which is not in the plan. Did you mean 'login'?",
        ),
        ([item("a", depends_on=["b"]), item("b", depends_on=["a"])], "in a circle: a -> b -> a"),
        ([item("a", depends_on=["a"])], "in a circle: a -> a"),
        ([item("a", depends_on=True)], "a list of ids"),
        ([item("a", passes="maybe")], "column 38: passes is 'maybe'"),
        ([item("a", passes=2)], "Write true or false"),
        ([item("a", Passes=True)], "both 'Passes' and 'passes'"),
        ([{"title": "a", "done": True, "completed": False}], "disagree"),
        ([{"title": "a", "status": "compelted"}], "Did you mean 'completed'?"),
        ([item("a", check=5)], "a shell command"),
        ([item("a", check="a\0b")], "a shell command"),
        ([item("a", may_edit=[1])], "a list of globs"),
        ([item("a", approve="Ann")], "true or false"),
        ([item("a"), "b"], "column 46: this entry is not an object"),
        ([item("a"), {"passes": False}], "has no text"),
        ({"features": {"A": {}, "B": {"passes": False}}}, "has no text"),
        ("[" * 70 + "]" * 70, "more than 64 deep"),
        ("[" * 100_000, "more than 64 deep"),
        ("[" + "9" * 5000 + "]", "too long"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_json_is_refused_with_its_cause(content, message):
    assert message in refusal(content)


@pytest.mark.parametrize(
    "content",
    [
        "null",
        ["age", "height"],
        {"name": "app", "description": "x", "scripts": {"test": "jest"}, "dependencies": {"a": "1"}},
        {"features": [{"name": "age", "description": "In years", "type": "int"}]},
        {"features": {"dark_mode": True}},
        {"features": ["Search", "Export"]},
        {"type": "FeatureCollection", "features": [{"type": "Feature", "id": 1, "properties": {"name": "x"}}]},
        {"version": "2.0.0", "tasks": [{"label": "build", "command": "make"}]},
        [{"id": 1, "name": "Ann", "age": 30}],
        {"name": "x", "status": "done"},
    ],
)
def test_other_data_is_never_a_plan(content):
    assert "not a plan" in refusal(content)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("plan.yaml", "tasks:\n\t- title: a\n", "line 2, column 1: broken YAML"),
        ("plan.yaml", "tasks:\n  - title: a: b\n", "line 2, column 13: broken YAML"),
        ("plan.yaml", "- title: a\x1b\n", "column 11: broken YAML"),
        ("plan.yaml", "# soon\n", "no items"),
        ("plan.yaml", "- title: a\n  done: true\n  title: b\n", "line 3, column 3: the key 'title' is given twice"),
        ("plan.yaml", "- {title: a, done: no}\n---\n- {title: b}\n", "line 3, column 1: a second YAML document"),
        ("plan.yaml", "- {title: a, done: &x no}\n- {title: b, done: *x}\n", "through an alias"),
        ("plan.yaml", "- &x {title: a, done: no}\n- {<<: *x, title: b}\n", "through an alias"),
        ("plan.yaml", "tasks: &x [*x]", "no finished anchor"),
        ("plan.yaml", "tasks:\n- ? title\n  : a\n", "not plain text"),
        ("plan.yaml", BOMB, "aliases written out"),
        ("plan.yaml", "- " * 100, "more than 64 deep"),
        ("plan.yaml", "- hosts: all\n  tasks:\n  - name: Ping\n    ping:\n", "not a plan"),
        ("plan.md", "# Read me\n\n- a\n- b\n\n## Licence\nStatus: done\n", "no items"),
        ("plan.md", "- [x] a\n```\n- [ ] b\n", "line 2, column 1: this code block is never closed"),
        ("plan.md", "- [x] a\n<!--\n- [ ] b\n", "this comment is never closed"),
        ("plan.md", "- [x] a\n- [%] b\n", "line 2, column 4: [%] does not say"),
        ("plan.md", "## Task 1: a\nStatus: dnoe\n", "line 2, column 9: the status is 'dnoe'"),
        ("plan.md", "- [ ] T001 a\n  depends on: T002\n", "line 2, column 15: 'T001' depends on 'T002'"),
        ("plan.md", "- [ ] a\n  id: x\n- [ ] b\n  id: x\n", "line 4, column 7: the id 'x'"),
        ("plan.md", "|Task|Status|\n|-|-|\n|a|b|done|\n", "line 3, column 1: this row has 3 cells"),
        ("plan.md", "".join(f"{'  ' * n}- [ ] a\n" for n in range(70)), "more than 64 deep"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_yaml_and_markdown_are_refused_with_their_cause(name, text, message):
    assert message in refusal(text, name)


def test_files_past_the_limits_are_refused():
    assert "larger than 50 MB" in refusal(b" " * (source.MAX_BYTES + 1))
    assert "more than 100,000 items" in refusal("[" + "{}," * source.MAX_ITEMS + "{}]")
    assert "1,000,000 objects" in refusal("[" + "{}," * source.MAX_OBJECTS + "{}]")
    assert "more than 100,000 items" in refusal("- [ ] a\n" * (source.MAX_ITEMS + 1), "plan.md")


def test_an_unknown_id_names_the_near_one():
    with pytest.raises(Refusal, match="Did you mean 'login'"):
        read([item("login")]).mark("logn", True)
