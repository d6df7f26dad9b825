"""The demo's repository as it starts: a plan for a CSV summariser, and a real test for each item."""

import json

_TESTS = {
    "rows": """\
        self.assertEqual(summary.read_rows("city,rain\\nOslo,763\\nLima,16\\n")[1], {"city": "Lima", "rain": "16"})
        self.assertEqual(summary.read_rows(""), [])
""",
    "mean": """\
        rows = [{"rain": "763"}, {"rain": ""}, {"rain": "16"}]
        self.assertEqual(summary.mean(rows, "rain"), 389.5)
        self.assertEqual(summary.mean([{"rain": "2"}], "rain"), 2)
""",
    "describe": """\
        self.assertEqual(summary.describe("city,rain\\nOslo,763\\nLima,16\\n"), "2 rows; mean rain 389.5")
        self.assertEqual(summary.describe("city\\nOslo\\n"), "1 row")
""",
}
_ITEMS = {
    "rows": "Read CSV text into rows",
    "mean": "Average a column, leaving out blank cells",
    "describe": "Describe a file in one line",
}


def files(python: str) -> dict[str, str]:
    """`python` is the interpreter, quoted for a shell."""
    plan = [
        {"id": name, "description": text, "check": f"{python} -B -m unittest test_{name}", "passes": False}
        for name, text in _ITEMS.items()
    ]
    head = "import unittest\n\nimport summary\n\n\nclass Test(unittest.TestCase):\n    def test_{}(self):\n"
    return {
        "features.json": json.dumps(plan, indent=2) + "\n",
        ".onward/goal.md": "A small library that summarises CSV files.\n",
        ".gitignore": "__pycache__/\n",
        "summary.py": '"""Summarise CSV files."""\n',
        **{f"test_{name}.py": head.format(name) + body for name, body in _TESTS.items()},
    }
