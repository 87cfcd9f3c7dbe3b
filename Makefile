ENV ?= .venv
BIN := $(ENV)/bin
PARTS := schemas features models pipeline
FLINK_VERSION ?= 2.2
BEAM_VERSION ?= $(shell sed -n 's/^apache-beam==//p' requirements.txt)
FLINK_JOB_SERVER ?= build/beam-runners-flink-$(FLINK_VERSION)-job-server-$(BEAM_VERSION).jar
CLUSTER_TEST = scripts/on-loopback $(BIN)/pytest -s tests/runners/cluster.py

.PHONY: env demo test test-flink test-portable lint pins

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

test-flink: env $(FLINK_JOB_SERVER)
	FLINK_JOB_SERVER=$(abspath $(FLINK_JOB_SERVER)) $(CLUSTER_TEST) -k flink

test-portable: env
	$(CLUSTER_TEST) -k portable

build/beam-runners-flink-%.jar:
	mvn --batch-mode --quiet dependency:copy -DoutputDirectory=build \
		-Dartifact=org.apache.beam:beam-runners-flink-$(subst -job-server-,-job-server:,$*)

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
