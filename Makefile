PYTHON_BIN := .venv/bin/python

.PHONY: demo test lint setup

demo: setup
	tools/isolated $(PYTHON_BIN) -m tools.demo out/demo.png

test: lint
	tools/isolated $(PYTHON_BIN) -m pytest

lint: setup
	$(PYTHON_BIN) -m ruff check .
	$(PYTHON_BIN) -m ruff format --check .
	$(PYTHON_BIN) -m mypy
	$(PYTHON_BIN) -m mypy --scripts-are-modules $(wildcard launch/*.py)

setup:
	@tools/setup.sh
