PYTHON ?= python3
ARGS ?= algo=double_dqn env=pendulum
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test test-slow lint

run: .venv/.run
	$(BIN)/rlexp train $(ARGS)

test: lint
	$(BIN)/pytest --quiet --numprocesses 2

test-slow: .venv/.dev
	$(BIN)/pytest --quiet -m slow

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/.run
