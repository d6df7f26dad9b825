from onward.plans import find_plans


def test_plans_are_found_by_their_usual_names_and_nowhere_else(tmp_path):
    usual = ["features.json", "scripts/ralph/prd.json", "TODO.md", "specs/001-a/tasks.md", ".kiro/specs/b/tasks.md"]
    for name in [*usual, "README.md", "node_modules/x/prd.json", ".vscode/tasks.json", "prd.json/x", "tasks"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert find_plans(tmp_path) == [tmp_path / name for name in usual]


def test_a_missing_folder_has_no_plans(tmp_path):
    assert find_plans(tmp_path / "gone") == []
