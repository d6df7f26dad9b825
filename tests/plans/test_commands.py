"""Commands in another tool's fields run only when the user names the field."""

import subprocess

import pytest

from tests.plans.reading import read, refusal, sample

ITEM = {"title": "A", "passes": False}


def test_fields_that_may_hold_commands_are_shown_and_prose_is_not():
    assert sample("prd-stories-qualitygates.json").command_fields == {"qualityGates": "python -m compileall -q ."}
    assert list(sample("features-compact-acceptance-commands.json").command_fields) == ["acceptance"]
    assert sample("taskmaster-tagged-subtasks.json").command_fields == {}
    assert sample("prd-stories-qualitygates.json").check is None


def test_a_plan_wide_field_becomes_the_plans_check():
    plan = sample("prd-stories-qualitygates.json", checks_from="quality_gates")
    assert plan.check == "python -m compileall -q . && python -m unittest"
    assert not any(item.check for item in plan.items)


def test_a_field_of_the_items_becomes_their_checks_unless_they_have_one():
    items = [{**ITEM, "test": {"cmd": "make a", "expect": "ok"}}, {**ITEM, "check": "b", "test": {"cmd": "x"}}, ITEM]
    assert read(items).command_fields == {"test.cmd": "make a"}
    for name in ("test", "test.cmd"):
        assert [item.check for item in read(items, checks_from=name).items] == ["make a", "b", None]


@pytest.mark.parametrize(
    ("commands", "green"),
    [
        (["false", "true || true"], False),
        (["false", "true; true"], False),
        (["true # x", "false"], False),
        (["cd /", "test $PWD != /"], True),
    ],
)
def test_joined_commands_are_green_only_if_each_is(commands, green, tmp_path):
    check = read([{**ITEM, "verify": commands}], checks_from="verify").items[0].check
    assert (subprocess.run(["sh", "-c", check], cwd=tmp_path).returncode == 0) == green


def test_markdown_fields_work_the_same_way():
    text = "## Validation Commands\n- `make lint`\n- `make test`\n\n## Work\n- [ ] A\n  - Verify: `make a`\n"
    assert read(text, "plan.md").command_fields == {"Validation Commands": "make lint", "Verify": "make a"}
    assert read(text, "plan.md", checks_from="Validation Commands").check == "make lint && make test"
    assert read(text, "plan.md", checks_from="verify").items[0].check == "make a"
    assert "no such field" in refusal(text, "plan.md", checks_from="gates")


def test_a_field_that_is_missing_or_holds_no_commands_is_refused():
    assert "Did you mean 'verify'?" in refusal([{**ITEM, "verify": "make"}], checks_from="verfy")
    assert "Make it a command" in refusal([{**ITEM, "verify": True}], checks_from="verify")
