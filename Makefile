PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

export ORT_DISABLE_TELEMETRY := 1
# The demo and the tests start many processes, and each would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test types javascript pytest

demo: $(VENV)/has-coordinator
	@$(BIN)/edgewit demo $(ARGS)

test: $(VENV)/has-dev node_modules/.installed
	@for program in chromium firefox-esr WebKitWebDriver xvfb-run; do \
		command -v $$program >/dev/null || echo "$$program is missing, so the tests in that browser are skipped."; \
	done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@$(MAKE) --no-print-directory -j2 types javascript pytest

types:
	$(BIN)/pyright --pythonpath $(BIN)/python

javascript: node_modules/.installed
	npm run --silent lint
	npm run --silent types

pytest:
	$(BIN)/pytest -q -n auto --dist worksteal $(ARGS)

$(VENV)/has-dev: PIP_OPTIONS := --no-compile
$(VENV)/has-%: pyproject.toml setup.py constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	@echo "Installing into $(VENV), which takes a few minutes."
	$(BIN)/pip install --quiet $(PIP_OPTIONS) -c constraints.txt -e '.[$*]'
	touch $@

node_modules/.installed: package.json
	npm install --include=dev --loglevel=error
	touch $@
