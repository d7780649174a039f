# Each target sets up what it needs. `demo` and `test` need only Python 3.10 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
export UV_NATIVE_TLS ?= 1
# Many tests start a process, which would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

SDK_VERSIONS := 1.39 1.43 1.45

.PHONY: demo test test-sdks test-frameworks test-integration test-collector lint bench generate

demo: $(VENV)/demo.installed
	@$(BIN)/python examples/demo.py

test: $(VENV)/test.installed
	$(BIN)/pytest -q -n auto --maxprocesses 4

# `test` has the newest SDK. These are the older ones whose behaviour differs.
test-sdks: $(SDK_VERSIONS:%=test-sdk-%)

test-sdk-%: $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(VENV)-sdk-$*
	$(BIN)/uv pip install --quiet --python $(VENV)-sdk-$* --editable '.[test]' 'opentelemetry-sdk==$*.*'
	$(VENV)-sdk-$*/bin/pytest -q -n auto --maxprocesses 4

test-frameworks: $(BIN)/uv
	tests/frameworks/run.sh

test-integration: $(BIN)/uv
	set -e; for suite in tests/integration/*/run.sh; do $$suite; done

# Needs Go, Java and Maven.
test-collector: $(BIN)/uv
	tests/collector/run.sh

lint: $(VENV)/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

bench: $(BIN)/uv
	benchmarks/run.sh

# After a change to the readers or the record's fields.
generate: $(VENV)/test.installed
	$(BIN)/python scripts/list_readers.py
	$(BIN)/python collector-config/generate.py
	$(BIN)/python -c 'import json, agent_capture.core.record as r; print(json.dumps(r.record_schema(), indent=2))' \
		> docs/record.schema.json

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

$(VENV)/%.installed: pyproject.toml $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[$*]'
	@touch $@
