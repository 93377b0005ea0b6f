# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint lab book

demo: .venv/has-base
	$(BIN)/minimtvc demo

test: .venv/has-dev
	$(BIN)/pytest

test-slow: .venv/has-dev
	$(BIN)/pytest -m slow

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lab: .venv/has-lessons
	$(BIN)/minimtvc lessons my-course
	$(BIN)/jupyter lab my-course

book: .venv/has-lessons
	$(BIN)/python tools/book.py book

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e ".[$*]"
	touch $@
