ENV ?= .venv
BIN := $(ENV)/bin
PARTS := schemas features models pipeline

.PHONY: env demo test lint pins

env: $(ENV)/.installed

$(BIN)/python:
	python3 scripts/create-env $(ENV)

$(ENV)/.installed: requirements.txt pyproject.toml setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --root-user-action=ignore uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.txt -e .
	touch $@

demo: env
	$(BIN)/clicktide demo

test: lint
	$(BIN)/pytest -n 2 --dist loadgroup

# mypy does not read setup.py, so it gets the namespace as a folder of links.
lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .mypy_links/clicktide
	for part in $(PARTS); do ln -sfn ../../$$part .mypy_links/clicktide/$$part; done
	$(BIN)/mypy

pins:
	$(BIN)/uv pip compile --quiet --python $(BIN)/python --python-version 3.11 \
		--extra dev --no-header --no-annotate pyproject.toml -o requirements.txt
