PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

export ORT_DISABLE_TELEMETRY := 1
# The demo and the tests start many processes, and each would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test types pytest

demo: $(VENV)/has-coordinator
	@$(BIN)/edgewit demo $(ARGS)

test: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@$(MAKE) --no-print-directory -j2 types pytest

types:
	$(BIN)/pyright --pythonpath $(BIN)/python

pytest:
	$(BIN)/pytest -q -n auto --dist worksteal $(ARGS)

$(VENV)/has-dev: PIP_OPTIONS := --no-compile
$(VENV)/has-%: pyproject.toml setup.py constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	@echo "Installing into $(VENV), which takes a few minutes."
	$(BIN)/pip install --quiet $(PIP_OPTIONS) -c constraints.txt -e '.[$*]'
	touch $@
