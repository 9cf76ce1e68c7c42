# The newest Python that TensorFlow has a build for, if it is installed.
PYTHON ?= $(shell command -v python$(shell cat .python-version) || echo python3)
VENV ?= .venv
BIN := $(VENV)/bin
TEST_WORKSPACE := $(abspath $(VENV))/test-workspace

.PHONY: global-model demo refresh test test-long lint unit notebooks

demo: $(VENV)/installed
	$(BIN)/chla run demo

global-model: $(VENV)/installed
	$(BIN)/python scripts/build_global_model.py

refresh: $(VENV)/installed
	$(BIN)/python scripts/refresh_notebooks.py

test: lint unit notebooks

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check chla_helpers tests benchmarks scripts .ci
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

unit: $(VENV)/installed
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder

test-long: $(VENV)/installed
	$(BIN)/pytest -q -n 2 -m long

notebooks: $(VENV)/installed
	rm -rf $(TEST_WORKSPACE)
	CHLA_WORKSPACE=$(TEST_WORKSPACE) CHLA_NO_PROGRESS=1 \
		$(BIN)/pytest -q -n 2 --dist loadfile --nbval-lax --nbval-current-env notebooks

$(VENV)/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q --no-compile -e '.[test]'
	touch $@
