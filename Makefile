PYTHON_BIN := .venv/bin/python

.PHONY: demo test test-node test-rest lint setup check-install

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

# Needs micromamba and the network, and takes some minutes.
check-install: setup
	tools/check_install.sh 22.04
	tools/check_install.sh 24.04

setup:
	@tools/setup.sh
