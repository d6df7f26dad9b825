"""Markdown plans: checkboxes, task sections, tables and JSON in code blocks."""

import pytest

from tests.plans.reading import assert_each_mark_changes_its_item_alone, marked, read, refusal, summary

SHAPES = {
    "any bullet": "* [X] A\n+ [ ] B",
    "numbered": "1. [x] A\n2) [ ] B\n",
    "loosely typed": "-[ x] A\n - [] B\n",
    "no bullets": "[x] A\n[ ] B\n",
    "all indented": "To do\n\n\t- [x] A\n\t- [ ] B\n",
    "other marks": "- [✓] A\n- [-] B\n",
    "other marks and no bullets": "[✓] A\n[ ] B\n",
    "links are not boxes": "- [x](http://x)\n- [x] A\n- [1] cited\n- [ ] B\n- [ ]\n",
    "code and comments": "- [x] A\n  ```\n  - [ ] no\n  ```\n<!--\n- [ ] no\n-->\n~~~\n# no\n- [x] no\n~~~\n- [ ] B\n",
    "inside details": "<details>\n<summary>Old</summary>\n- [x] A\n</details>\n\n- [ ] B\n",
    "front matter": "---\ntitle: x\n---\n- [x] A\n- [ ] B\n",
    "under plain bullets": "- Back end\n    - [x] A\n- Front end\n    - [ ] B\n",
    "nested": "- [ ] Group\n\t- [x] A\n\t- [ ] Inner\n\t\t- [ ] B\n",
    "nested by number only": "- [-] 1. Group\n- [x] 1.1 A\n  - detail\n- [ ] 1.2 B\n",
    "bold labels": "- [x] **T001** A\n- [ ] **Task 2:** B\n",
    "criteria under an item": "- [x] A\n- [ ] B\n  - Acceptance criteria:\n    - [ ] quick\n    - [x] neat\n",
    "criteria under a heading": "## Success Criteria\n- [ ] no\n## Work\n- [x] A\n- [ ] B\n## Legend\n- [x] Done\n",
    "criteria under a caption": "- [x] A\n\n**Definition of done:**\n- [ ] no\n\n- [ ] B\n",
    "criteria under an underlined heading": "- [x] A\n- [ ] B\n\nExit criteria\n-------------\n- [ ] no\n",
    "only criteria": "# Fix\n## Acceptance criteria\n- [x] A\n- [ ] B\n",
    "milestones are not items": "## M1: First\n- [x] A\n## M2: Second\n- [ ] B\n",
    "a list with sections of detail": "- [x] A\n- [ ] B\n## Task 1: A\ntext\n## Task 2: B\ntext\n",
    "labelled boxes in story sections": "## Story 1: x\n- [x] T001 A\n## Story 2: y\n- [ ] T002 B\n",
    "stories": "### US-001: A\n**Acceptance Criteria:**\n- [x] x\n### US-002: B\n#### Criteria\n- [x] x\n- [ ] y\n",
    "sections in sections": "## Task 1: x\n### Task 1.1: A\n- [x] x\n### Task 1.2 - B\n- [ ] x\n",
    "status lines": "## Task 1: A\n**Status:** ✅ Done (May)\n- [ ] x\n## Task 2: B\n- Status: `todo`\n",
    "status lines under any heading": "# Plan\nStatus: draft\n## A\nStatus: Complete\n## B\n**Status**: Not started\n",
    "status boxes": "## Task 1: A\nStatus: [x]\n## Task 2: B\nStatus: [ ] waiting\n",
    "criteria under any heading": "## 1. A\nAcceptance:\n- [x] x\n## 2. B\nAcceptance:\n- [ ] x\n",
    "boxes in headings": "## [x] A\ntext\n## [ ] B\n- [x] x\n",
    "sections with no flag": "## Task 1: A ✅\ntext\n## Task 2: B\n**Step 1:** x\n",
    "boxes outweigh a tick": "## Task 1: A\n- [x] x\n## Task 2: B ✅\n- [ ] x\n",
    "underlined sections": "Task 1: A (done)\n---\nx\n\nTask 2: B\n---\nx\n",
    "pasted with its code fence": "```markdown\n- [x] A\n- [ ] B\n```\n",
    "sections and a backlog": "## Task 1: A\n- [x] x\n- [x] y\n## Backlog\n- [ ] B\n",
    "tables": "| # | Task | Status |\n|---|:-:|---|\n| 1 | A | **done** |\n\nx\n\n|ID|Task|Done|\n|-|-|-|\n|2|B|[ ]|\n",
    "a table and criteria": "| Task | Status |\n|-|-|\n| A | done |\n| B | todo |\n## Definition of done\n- [ ] no\n",
    "boxes in bold": "1. **[x] A**\n2. **[ ] B**\n",
    "a legend and details with other marks": "Key:\n- ⬜ Not started\n\n# Work\n- [x] A\n- [ ] B\n  - ☐ a step\n",
    "work that sounds like a legend": "## Output format\n- [x] A\n## Phase 2: Template\n- [ ] B\n",
    "work that sounds like criteria": "## Examples\n- [x] A\n## Search criteria\n- [ ] B\n## Other\n- [ ]\n",
    "sections and a phase of boxes": "### Task 1: A\n- [x] x\n- [x] y\n## Phase 2: Polish\n- [ ] B\n",
    "a status among other fields": "## Task 1: A\n**Size:** S | **Status:** Done\n## Task 2: B\n> Status: todo\n",
    "an empty cell": "| Task | Status |\n|---|---|\n| A | ✅ |\n| B |  |\n",
    "a list in JSON": '- [ ] x\n```json\n[{"text": "A", "passes": true},\n {"text": "B", "passes": false}]\n```\n',
    "a block for each": '```json\n{"text": "A", "passes": true}\n```\nx\n```json\n{"text": "B", "passes": false}\n```',
}


def markdown(text, **options):
    return read(text, "plan.md", **options)


@pytest.mark.parametrize("shape", SHAPES)
def test_items_are_found_by_structure(shape):
    plan = markdown(SHAPES[shape])
    assert summary(plan) == "+A, B"
    assert_each_mark_changes_its_item_alone(plan)


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("- [ ] ~~A~~\n- [!] B\n- [ ] C (deferred)\n## Blocked\n- [ ] D\n- [x] E\n", "-A, -B, -C (deferred), -D, +E"),
        ("Key: `[-]` = cancelled, `[x]` = done\n\n- [-] A\n  - [ ] B\n- [~] C\n", "-B, C"),
        (
            "- [ ] A (optional)\n- [ ] Optional flags parse\n## Nice to have\n- [ ] C\n",
            "?A (optional), Optional flags parse, ?C",
        ),
        ("- [ ] Blocked users see why\n## Blocked users\n- [ ] B\n", "Blocked users see why, B"),
        ("- [ ] 1. A\n  - [ ]* 1.1 B\n- [ ]* 2. C\n  - [ ] 2.1 D\n", "A, ?B, ?D"),
        ("- [ ] 1. A\n  - its own work\n- [ ] 1.1 B\n", "A, B"),
        ("- [ ] A\n  check: make a\n  - [ ] a step\n- [ ] B\n", "A, B"),
        (
            "- [ ] UTF-8 support\n- [ ] S3 upload\n- [ ] 3 retries\n- [ ] Match **/*.py",
            "UTF-8 support, S3 upload, 3 retries, Match **/*.py",
        ),
    ],
)
def test_wording_sets_items_aside_only_when_it_is_clear(text, want):
    assert summary(markdown(text)) == want


@pytest.mark.parametrize("line", ["> - [ ] B", r"- \[ \] B", "- T2 [ ] B", "- 2. [ ] B", "- [WIP] B", "- ☐ B"])
def test_open_work_with_an_odd_box_is_not_dropped(line):
    assert "line 3, column 1: this looks like an item" in refusal(f"- [x] A\n\n{line}\n", "plan.md")


def test_a_status_with_a_box_for_each_state_is_refused():
    assert "several boxes" in refusal("## Task 1: A\nStatus: [x] Not started | [ ] Done\n", "plan.md")


def test_lines_under_an_item_fill_it():
    text = """- [ ] T001 A
- [ ] B
  id: b
  - check: `pytest -k "b: c"`
  - **Depends on:** T001
  - may_edit: tests/**, `conftest.py`
  - approve: yes
  - priority: high
- [ ] C (depends on T001)
  Dependencies: a laptop with 2 screens
  check:
  ```sh
  make
  make test
  ```
"""
    _, b, c = markdown(text).items
    assert (b.id, b.check, b.depends_on) == ("b", 'pytest -k "b: c"', ("T001",))
    assert (b.may_edit, b.approve, b.priority) == (("tests/**", "conftest.py"), True, 1)
    assert (c.check, c.depends_on) == ("set -e\nmake\nmake test", ("T001",))


def test_prose_that_mentions_a_later_item_is_no_dependency():
    plan = markdown("## Task 1: A\nDepends on: nothing (blocks Task 2)\n## Task 2: B\nDepends on: Task 1 (schema)\n")
    assert [item.depends_on for item in plan.items] == [(), ("1",)]


def test_prose_after_the_word_check_is_never_a_command():
    plan = markdown("- [ ] A\n  - Check: the page loads\n- [ ] B\n  **Check:** `make b`\n- [ ] C\n  Check: make c\n")
    assert [item.check for item in plan.items] == [None, "make b", None]
    assert plan.command_fields == {"Check": "make c"}


def test_phases_and_parallel_marks_give_the_order():
    text = "## One\n- [ ] T1 a\n- [ ] T2 [P] b\n- [ ] T3 [P] c\n## Two\n- [ ] T4 [P] d\n- [ ] T5 [P] e\n- [ ] T6 f\n"
    after = [" ".join(item.after) for item in markdown(text).items]
    assert after == ["", "T1", "T1", "T2 T3", "T2 T3", "T4 T5"]


def test_order_stays_small_for_wide_phases():
    phases = [f"## Phase {n}\n" + "".join(f"- [ ] T{n}{k:03} [P] x\n" for k in range(200)) for n in (1, 2)]
    assert sum(len(item.after) for item in markdown("".join(phases)).items) < 400


def test_an_id_survives_a_move_to_another_heading():
    before = markdown("## High priority\n- [ ] Count rows\n- [ ] Sum\n").items[0]
    after = markdown("1. [ ] New\n## Completed\n  * [X] Count  rows \n").items[1]
    assert (before.id, before.digest, before.priority) == (after.id, after.digest, 1)
    assert markdown("- [ ] Count rows\n  - quickly\n").items[0].digest != before.digest


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("- [ ] A\n- [X] B\n", "- [X] A\n- [X] B\n"),
        ("### Task 1: A\n- [x] a\n- [ ] b\n- [ ]* c\n", "### Task 1: A\n- [x] a\n- [x] b\n- [ ]* c\n"),
        ("### Task 1: A\ntext\n", "### [x] Task 1: A\ntext\n"),
        ("### Task 1: A\n**Status:** PENDING (soon)\n- [ ] a\n", "### Task 1: A\n**Status:** DONE (soon)\n- [ ] a\n"),
    ],
)
def test_the_smallest_flag_is_written(before, after):
    assert marked(before, "plan.md") == after


def test_the_branch_and_the_goal_are_read_from_the_top():
    plan = markdown("# Plan\n**Branch**: `001-birds` | **Date**: today\n**Goal:** Count birds\n\n- [ ] A\n")
    assert (plan.branch, plan.goal) == ("001-birds", "Count birds")
