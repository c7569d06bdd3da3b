PYTHON_BIN := .venv/bin/python
COMMAND_TESTS := test/cli test/calibration test/learning test/test_how_tos.py

.PHONY: demo test test-node test-commands test-rest lint setup check-install gpu-check

demo: setup
	tools/isolated $(PYTHON_BIN) -m tools.demo out/demo.png

# The node's tests mostly wait, so the others run beside them. Idle threads of OpenMP and BLAS would spin.
test: export OMP_NUM_THREADS := 1
test: lint
	@$(MAKE) --no-print-directory --jobs 3 --output-sync test-node test-commands test-rest

test-node: setup
	tools/isolated $(PYTHON_BIN) -m pytest test/ros

test-commands: setup
	tools/isolated $(PYTHON_BIN) -m pytest $(COMMAND_TESTS)

test-rest: setup
	tools/isolated $(PYTHON_BIN) -m pytest $(addprefix --ignore ,test/ros $(COMMAND_TESTS))

lint: setup
	$(PYTHON_BIN) -m ruff check .
	$(PYTHON_BIN) -m ruff format --check .
	$(PYTHON_BIN) -m mypy
	$(PYTHON_BIN) -m mypy --scripts-are-modules $(wildcard launch/*.py)

# All that a GPU should run. PCREG_DATA names the folder of real scans.
gpu-check: setup
	$(PYTHON_BIN) -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch finds no GPU')"
	$(PYTHON_BIN) -m pytest test/models test/learning/test_training.py -k cuda
	$(PYTHON_BIN) -m benchmarks.network
	$(PYTHON_BIN) -m benchmarks.devices
	$(PYTHON_BIN) -m benchmarks.training

# Needs micromamba and the network, and takes some minutes.
check-install: setup
	tools/check_install.sh 22.04
	tools/check_install.sh 24.04

setup:
	@tools/setup.sh
