PYTHON ?= python3
BENCH ?= cost
BIN := .venv/bin
READY := .venv/.ready
EVERYTHING := --editable . --requirements pyproject.toml --all-extras --group dev

.PHONY: bench demo test lint phoenix test-oldest

demo: $(READY)
	$(BIN)/midcourse demo

test: $(READY)
	$(BIN)/pytest -n auto

test-oldest: | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python .venv .tools/oldest
	$(BIN)/uv pip install --quiet --compile-bytecode --python .tools/oldest --resolution lowest-direct $(EVERYTHING)
	.tools/oldest/bin/pytest -n auto

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The peer is kept out of .venv, and needs only the OpenAI SDK that is there. Pass flags as ARGS="--only wall cpu".
bench: $(READY)
	$(BIN)/uv pip install --quiet --python .venv --target .tools/bench --no-deps --group bench
	PYTHONPATH=.tools/bench $(BIN)/python -m benchmarks.$(BENCH) $(ARGS)

# Phoenix does not start with OpenTelemetry 1.46, so it gets an environment of its own.
phoenix: $(READY)
	$(BIN)/uv venv --quiet --allow-existing --python .venv .tools/phoenix
	$(BIN)/uv pip install --quiet --python .tools/phoenix 'arize-phoenix~=20.26.1' 'opentelemetry-sdk<1.46'
	$(BIN)/python -m tests.telemetry.phoenix_check .tools/phoenix/bin/phoenix $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

$(READY): pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv $(EVERYTHING)
	touch $@
