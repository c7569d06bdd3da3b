PYTHON_BIN := .venv/bin/python

.PHONY: demo test test-node test-rest lint setup

demo: setup
	tools/isolated $(PYTHON_BIN) -m tools.demo out/demo.png

# The node's tests mostly wait, so the others run beside them.
test: lint
	@$(MAKE) --no-print-directory --jobs 2 --output-sync test-node test-rest

test-node: setup
	tools/isolated $(PYTHON_BIN) -m pytest test/ros

test-rest: setup
	tools/isolated $(PYTHON_BIN) -m pytest --ignore test/ros

lint: setup
	$(PYTHON_BIN) -m ruff check .
	$(PYTHON_BIN) -m ruff format --check .
	$(PYTHON_BIN) -m mypy
	$(PYTHON_BIN) -m mypy --scripts-are-modules $(wildcard launch/*.py)

setup:
	@tools/setup.sh
