"""JSON and YAML plans are recognised by their structure."""

import json

import pytest

from tests.plans.reading import assert_each_mark_changes_its_item_alone, marked, read, refusal, summary

A, B = {"title": "A", "passes": True}, {"title": "B", "passes": False}
SHAPES = {
    "unknown wrapper": {"roadmap": {"work": [A, B]}},
    "keyed by id": {"features": {"F1": A, "F2": B}},
    "keyed at the root": {"F1": A, "F2": B},
    "keyed by title": {"features": {"A": {"passes": True}, "B": {"passes": False}}},
    "lists by category": {"features": {"login": [A], "search": [B]}},
    "lists by category at the root": {"backend": [A], "frontend": [B]},
    "categories": {"categories": [{"name": "x", "features": [A]}, {"name": "y", "features": [B]}]},
    "keyed categories": {"categories": {"x": {"name": "x", "features": [A]}, "y": {"features": [B]}}},
    "keyed phases": {"phase1": {"name": "x", "status": "done", "tasks": [A]}, "phase2": {"tasks": [B]}},
    "epics with a status": {"epics": [{"id": "E1", "title": "x", "status": "open", "stories": [A, B]}]},
    "two levels of groups": {"milestones": [{"name": "m", "epics": [{"name": "e", "userStories": [A, B]}]}]},
    "groups at the root": [{"category": "x", "tests": [A]}, {"category": "y", "tests": [B]}],
    "an empty phase": {"phases": [{"name": "x", "status": "todo", "tasks": []}, {"name": "y", "tasks": [A, B]}]},
    "a phase not broken down": {"phases": [{"name": "x", "tasks": [A]}, B]},
    "phases as items": {"phases": [{**A, "tasks": ["a", "b"]}, B]},
    "features that group tasks": {"features": [{"name": "x", "tasks": [A]}, {"name": "B"}]},
    "stories with tasks inside": {"userStories": [{**A, "tasks": [{"title": "x", "done": False}]}, B]},
    "phases of subtasks": {"phases": [{"phase": 1, "name": "x", "status": "pending", "subtasks": [A, B]}]},
    "groups beside subtasks": {"features": [{"name": "x", "tasks": [A]}, {"title": "B", "subtasks": [B]}]},
    "a backlog": {"backlog": [A, B], "changelog": [{"title": "x", "status": "done"}]},
    "categories with any name": {"features": {"sessions": [A], "logs": [B]}},
    "done by its verification": {"tasks": [{"title": "A", "verification": {"passes": True}}, {"title": "B"}]},
    "pasted with its code fence": f"```json\n{json.dumps([A, B])}\n```\n",
    "features and bugs": {"features": [A], "bugs": [B]},
    "lists that are not work": {
        "risks": [{"title": "x", "status": "open"}],
        "milestones": [{"name": "x", "status": "pending"}],
        "openIssues": [],
        "tasks": [A, B],
    },
    "prose features beside stories": {"features": [{"id": 1, "name": "x"}], "userStories": [A, B]},
    "tags": {"other": {"tasks": [{"id": 1, "title": "x", "status": "done"}]}, "master": {"tasks": [A, B]}},
    "one tag of another name": {"sprint-4": {"tasks": [A, B], "metadata": {}}},
    "done by its subtasks": {"tasks": [{"title": "A", "subtasks": [A]}, {"title": "B", "subtasks": [A, B]}]},
    "keys in another language": [{"opis": "A", "passes": True}, {"opis": "B", "passes": False}],
    "flags of several kinds": [{"task": "A", "completed": 1}, {"name": "B", "state": "Not Started"}],
    "a stale status": [{**A, "status": "pending"}, {**B, "status": "done"}],
    "a status of its own": [{**A, "status": "rubber-stamped"}, {**B, "implemented": True}],
    "a date beside the status": [
        {"title": "A", "status": "done", "completed": None},
        {"title": "B", "status": "todo", "completed": "2026-01-02"},
    ],
    "remarks in the status": [{"title": "A", "status": "✅ Done (in 3f2a)"}, {"title": "B", "status": "not done"}],
    "declared words": {
        "statuses": ["baking", "shipped"],
        "items": [{"title": "A", "status": "shipped"}, {"title": "B", "status": "baking"}],
    },
    "one record to a line": f"{json.dumps(A)}\n\n{json.dumps(B)}\n",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_items_are_found_by_structure(shape):
    plan = read(SHAPES[shape])
    assert summary(plan) == "+A, B"
    assert_each_mark_changes_its_item_alone(plan)


def test_native_keys_fill_the_item():
    first = {"id": "f1", "descricao": "ação\nmais", "passes": False}
    second = {"id": 2, "title": "B", "check": "pytest -q", "depends_on": ["f1"], "may_edit": "tests/**"}
    one, two = read([first, {**second, "approve": True, "optional": "yes", "priority": "P1"}]).items
    assert (one.id, one.title, one.check) == ("f1", "ação", None)
    assert (two.id, two.check, two.depends_on, two.may_edit) == ("2", "pytest -q", ("f1",), ("tests/**",))
    assert (two.approve, two.optional, two.priority) == (True, True, 1)


def test_cancelled_blocked_and_deferred_are_skipped():
    items = [{"title": word, "status": word} for word in ("Cancelled", "blocked", "deferred", "In Progress")]
    items += [{**B, "blocked": True}, {**A, "blocked": True}, {**B, "status": "won't do"}]
    assert summary(read(items)) == "-Cancelled, -blocked, -deferred, In Progress, -B, +A, -B"


def test_ids_that_look_like_numbers_stay_apart():
    text = '[{"id": 1.1, "title": "A", "passes": false}, {"id": 1.10, "title": "B", "dependsOn": [1.1]}]'
    for name in ("plan.json", "plan.yaml"):
        assert [(item.id, item.depends_on) for item in read(text, name).items] == [("1.1", ()), ("1.10", ("1.1",))]


def test_numbering_that_restarts_in_each_phase_gets_the_phase_in_front():
    tasks = [{**A, "id": 1}, {**B, "id": 2, "dependencies": [1]}]
    plan = read({"phases": [{"id": "a", "tasks": tasks}, {"id": "b", "dependsOn": ["a"], "tasks": tasks}]})
    assert [item.id for item in plan.items] == ["a.1", "a.2", "b.1", "b.2"]
    assert plan.items[3].depends_on == ("b.1", "a.1", "a.2")


@pytest.mark.parametrize(
    "needs",
    ["7", 7, ["#7"], ["Task 7"], ["a"], [{"id": 7}], ["7.2"], "7, 7", {"requires": [7], "blocks": [9]}, ["7", None]],
)
def test_a_dependency_can_be_named_in_many_ways(needs):
    plan = read([{**A, "id": 7, "subtasks": [{"id": 2}]}, {**B, "dependencies": needs}])
    assert plan.items[1].depends_on == ("7",)


def test_prose_under_a_loose_key_is_no_dependency():
    plan = read([{**A, "id": "a"}, {**B, "requires": ["a", "a laptop"], "blockedBy": "the vendor", "deps": "None"}])
    assert plan.items[1].depends_on == ("a",)


def test_an_id_from_text_ignores_position_and_is_safe_in_a_shell():
    odd, cyrillic = {"description": "--rm $(x) `y`; Ação", "passes": False}, {"description": "Дом", "passes": False}
    ids = [item.id for item in read([odd, cyrillic, odd]).items]
    assert [id.rsplit("-", 1)[0] for id in ids] == ["rm-x-y-acao", "item", ids[0]]
    assert [item.id for item in read([A, cyrillic, {**odd, "passes": True}]).items][1:] == [ids[1], ids[0]]


def test_a_one_word_name_is_completed_by_the_description():
    plan = read([{"id": 1, "name": "add_recipe", "description": "Save a recipe", "passes": False}])
    assert plan.items[0].title == plan.text("1") == "add_recipe: Save a recipe"


def test_a_title_is_one_harmless_line():
    plan = read(r'[{"title": "\u001b[31mRed\u0000 \ud83d\nmore", "passes": false}]')
    assert plan.items[0].title == "Red \ufffd"


def test_the_digest_follows_what_is_said_and_not_the_layout():
    digests = [read(text).items[0].digest for text in ([{**B, "x": [1]}], '[{"x":[1],"passes":true,"title":"B"}]')]
    assert digests[0] == digests[1] != read([{**B, "x": [2]}]).items[0].digest


@pytest.mark.parametrize(
    ("old", "others", "new"),
    [
        ("pending", [], "done"),
        ("in_progress", ["completed", "completed", "done"], "completed"),
        ("failing", [], "passing"),
        ("TODO", [], "DONE"),
        ("Not Started", [], "Done"),
        ("pendiente", [], "completado"),
        ("false", [], "true"),
        (0, [], 1),
        ("partial", [False], True),
        (None, ["closed"], "closed"),
    ],
)
def test_the_flag_is_written_in_the_files_own_words(old, others, new):
    items = [{"title": f"t{n}", "status": word} for n, word in enumerate([old, *others])]
    assert json.loads(marked(items))[0]["status"] == new


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('[{"id":1,"description":"a"}]', '[{"id":1,"description":"a","passes":true}]'),
        ('[{"id": 1, "text": "a", /* b */}]', '[{"id": 1, "text": "a", "passes": true, /* b */}]'),
        ('[{\r\n\t"id": 1,\r\n\t"text": "a"\r\n}]', '[{\r\n\t"id": 1,\r\n\t"text": "a",\r\n\t"passes": true\r\n}]'),
        (
            '[{"text": "a"}, {"text": "b", "State": "Done"}]',
            '[{"text": "a", "State": "Done"}, {"text": "b", "State": "Done"}]',
        ),
    ],
)
def test_a_missing_json_flag_is_added_in_the_files_layout(before, after):
    assert marked(before) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("- title: 😀 a\n  done: False # why\n", "- title: 😀 a\n  done: True # why\n"),
        ("- title: a\n  done: no\n", "- title: a\n  done: yes\n"),
        ("- title: a\n  status: 'todo'\n", "- title: a\n  status: 'done'\n"),
        ("- title: a\n  done:\n- title: b\n", "- title: a\n  done: true\n- title: b\n"),
        ("tasks: [{title: a}]", "tasks: [{title: a, completed: true}]"),
        ("tasks:\n- title: a # b\n\n# c\n", "tasks:\n- title: a # b\n  completed: true\n\n# c\n"),
        ("tasks:\n- id: 1\n  text: |\n    a", "tasks:\n- id: 1\n  completed: true\n  text: |\n    a"),
        ("tasks:\n- title: a\n  notes:\n- title: b\n", "tasks:\n- title: a\n  notes:\n  completed: true\n- title: b\n"),
        ("tasks:\n- title: |+\n    a\n\n- title: b\n", "tasks:\n- title: |+\n    a\n\n  completed: true\n- title: b\n"),
        (
            "x: &x {done: false}\ntasks:\n- <<: *x\n  title: a\n",
            "x: &x {done: false}\ntasks:\n- <<: *x\n  title: a\n  done: true\n",
        ),
        (
            "- &x {title: a, done: false}\n- {<<: *x, done: false}",
            "- &x {title: a, done: true}\n- {<<: *x, done: false}",
        ),
    ],
)
def test_a_yaml_flag_is_written_in_place(before, after):
    assert marked(before, "tasks.yaml") == after
    assert_each_mark_changes_its_item_alone(read(before, "tasks.yaml"))


def test_marking_what_is_already_so_changes_nothing():
    text = '[{"title": "a", "status": "in-progress"}]'
    assert marked(text, done=False) == text


def test_beads_links_block_only_when_they_say_so():
    def issue(id, kind, **links):
        needs = [{"depends_on_id": to, "type": link.replace("_", "-")} for link, to in links.items()]
        return json.dumps({"id": id, "title": id, "status": "open", "issue_type": kind, "dependencies": needs})

    lines = [issue("e", "epic"), issue("a", "task", parent_child="e"), issue("b", "bug", blocks="e", related="c")]
    plan = read("\n".join([*lines, issue("c", "task", blocks="elsewhere")]), "issues.jsonl")
    assert {item.id: item.depends_on for item in plan.items} == {"a": (), "b": ("a",), "c": ()}


@pytest.mark.parametrize("text", ['[{"title": "A", "passes": true}]', "- title: A\n  done: true\n", "- [x] A\n"])
def test_an_unknown_suffix_is_read_by_its_content(text):
    assert summary(read(text, "PLAN")) == "+A"


def test_lists_named_after_states_are_one_plan():
    plan = read({"tasks": {"todo": [{"title": "A"}], "doing": [{"title": "B"}], "done": [{"title": "C"}]}})
    assert summary(plan) == "A, B, +C"
    assert_each_mark_changes_its_item_alone(plan)


def test_rival_lists_with_no_flags_are_refused():
    assert "either of two lists" in refusal({"old_tasks": [{"title": "A"}], "new_tasks": [{"title": "B"}]})


def test_yaml_pasted_with_no_break_spaces():
    text = '-\xa0title:\xa0"A: a"\n\xa0\xa0done:\xa0false\n'
    assert summary(read(text, "plan.yaml")) == "A: a"
    assert marked(text, "plan.yaml") == text.replace("false", "true")
