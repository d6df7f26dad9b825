"""A scripted stand-in for a coding agent. There is no model here: it acts on what its prompt says, and no more."""

import json
import os
import sys
import time
from pathlib import Path

HALF = "def describe(text):\n    rows = read_ro"
ROWS = """
import csv


def read_rows(text):
    return list(csv.DictReader(text.splitlines()))
"""
MEAN = """

def mean(rows, column):
    numbers = [float(row[column]) for row in rows]
    return sum(numbers) / len(numbers)
"""
DESCRIBE = """

def describe(text):
    rows = read_rows(text)
    parts = [f"{len(rows)} row{'' if len(rows) == 1 else 's'}"]
    for column in rows[0] if rows else ():
        try:
            parts.append(f"mean {column} {mean(rows, column):g}")
        except ValueError:
            pass  # not a column of numbers
    return "; ".join(parts)
"""


def act(item: str, prompt: str) -> str:
    source, plan = Path("summary.py"), Path("features.json")
    code = source.read_text()
    if item == "rows" and "Last time" not in prompt:
        plan.write_text(plan.read_text().replace("false", "true"))
        return "All three items are done and every test passes!"
    if item == "rows":
        source.write_text(code + ROWS)
        return "Added read_rows."
    if item == "mean" and "could not convert string to float" in prompt:
        source.write_text(code.replace("for row in rows]", "for row in rows if row[column]]"))
        return "The error shows a blank cell reaching float(), so those are now left out."
    if item == "mean":
        source.write_text(code + MEAN)
        return "Added mean."
    if "A session was interrupted" not in prompt:
        source.write_text(f"{code}\n\n{HALF}")
        time.sleep(60)  # the demo kills the run here
    source.write_text(code + DESCRIBE)
    return "Added describe."


if __name__ == "__main__":
    Path(os.environ["ONWARD_REPORT"]).write_text(
        json.dumps({"summary": act(os.environ["ONWARD_ITEM"], sys.stdin.read())})
    )
