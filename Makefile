PYTHON ?= python3
BIN := .venv/bin
FOLDERS := counterd collectors classifiers npb

.PHONY: demo test examples check lock

demo: .venv/installed  ## Install into .venv, record a real program, and show its verdict
	$(BIN)/counterd run -o demo.db --force --name demo -- $(BIN)/python examples/demo.py

test: .venv/developing  ## Many tests wait, so three workers fill two CPUs
	PATH="$(CURDIR)/$(BIN):$$PATH" pytest -q -n 3 --dist worksteal

examples: .venv/developing  ## The manual's examples, with those that take minutes
	COUNTERD_LONG_EXAMPLES=1 $(BIN)/pytest -q --timeout 0 tests/manual/test_examples.py

check: .venv/developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: .venv/developing
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --extra dev --no-header \
		--no-annotate -o requirements-dev.lock pyproject.toml

.venv/installed: EXTRAS :=
.venv/developing: EXTRAS := [dev]
.venv/installed .venv/developing: pyproject.toml requirements-dev.lock
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c requirements-dev.lock -e '.$(EXTRAS)'
	$(BIN)/python -m compileall -q $(FOLDERS)
	touch $@
