# Each target makes what it needs in .venv. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs bench soak

demo: .venv/.onward
	$(BIN)/onward demo

test: .venv/.tools
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

lint: .venv/.tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.tools
	$(BIN)/python -m tests.docs.reference

bench: .venv/.onward
	$(BIN)/python bench/loop.py
	$(BIN)/python bench/compaction.py

soak: .venv/.onward
	$(BIN)/python bench/soak.py $(ARGS)

.venv/.onward: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.tools: .venv/.onward
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[anthropic,openai,notify,cluster]' \
		build hatchling hypothesis import-linter mypy pytest pytest-xdist ruff types-psutil
	touch $@
