PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bundle

demo: $(VENV)/.installed
	$(BIN)/stream-uap demo

# The live tests mostly wait for their nodes, so three files run at a time on two cores.
test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses 3 --dist loadfile

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Downloads MNIST, and takes about 20 minutes on 2 cores.
bundle: $(VENV)/.installed
	$(BIN)/python -m stream_uap.study.demos mi p300 ern speller ssvep mnist

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint constraints.txt --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@ $(VENV)/.installed
