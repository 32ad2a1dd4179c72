PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: bench demo test lint

demo: $(READY)
	$(BIN)/midcourse demo

test: $(READY)
	$(BIN)/pytest -n auto

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The peer is kept out of .venv, and needs only the OpenAI SDK that is there. Pass flags as ARGS="--only wall cpu".
bench: $(READY)
	$(BIN)/uv pip install --quiet --python .venv --target .tools/bench --no-deps --group bench
	PYTHONPATH=.tools/bench $(BIN)/python -m benchmarks.cost $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

$(READY): pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv --editable . --requirements pyproject.toml --all-extras --group dev
	touch $@
