PYTHON ?= python3
VENV ?= .venv
LOWEST ?= .venv-lowest
NEWEST ?= .venv-newest
BIN := $(VENV)/bin
INSTALL := -m pip install -q --no-compile

# pip compiles nothing, so each process that a test starts would else compile its imports anew.
unexport PYTHONDONTWRITEBYTECODE

# Each core has a worker of its own, so the libraries' threads would only get in its way.
test test-lowest test-newest: export OMP_NUM_THREADS := 1

# Between them these use every dependency, and compile few kernels.
QUICK := tests/test_ensemble_members.py tests/test_ensemble_weights.py \
	tests/test_ensemble_boosters.py tests/test_inputs.py tests/cli/test_commands.py \
	tests/cli/test_containers.py tests/cli/test_forecast_command.py

.PHONY: demo test lint docs test-lowest test-newest

demo: $(VENV)/.installed
	$(BIN)/consensa demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n auto

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: $(VENV)/.installed-dev
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

# A quick subset on the lowest versions that pyproject.toml allows. PYTHON should be the oldest
# that it allows. Old libraries use deprecated parts of each other, hence the filter.
test-lowest: $(LOWEST)/.installed-lowest
	$(LOWEST)/bin/pytest -q -n auto -W ignore::DeprecationWarning $(QUICK)

# Every test on the newest versions, as in `make test-newest PYTHON=python3.15`.
test-newest:
	$(PYTHON) -m venv $(NEWEST)
	$(NEWEST)/bin/python $(INSTALL) --upgrade --upgrade-strategy eager -e ".[dask,test]"
	$(NEWEST)/bin/pytest -q -n auto

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python $(INSTALL) -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python $(INSTALL) -e ".[dev]"
	touch $@ $(VENV)/.installed

# pip cannot choose the lowest versions, and uv can.
$(LOWEST)/.installed-lowest: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python $(INSTALL) uv
	$(LOWEST)/bin/uv pip install -q --python $(LOWEST) --resolution lowest-direct -e ".[test]"
	touch $@
