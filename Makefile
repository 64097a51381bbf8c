PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Ray starts two to three times faster from compiled bytecode.
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
	--constraint constraints.txt

SOURCE := core workloads agents analysis orchestrator
# Threads of NumPy and XGBoost would only spin against the other workers.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --dist loadfile --no-loadscope-reorder

.PHONY: demo test training check lint bench lowest rays installs docs lock

demo: $(VENV)/.base
	$(BIN)/wattsweep demo

# Most slow tests wait on a sensor or a child, so five workers fit on two cores. They can
# starve a test that measures in real time, so what failed beside them runs once more, alone.
test: $(VENV)/.dev
	$(BIN)/python -m compileall -q $(SOURCE)
	$(PYTEST) -n 5 --cache-clear || { test $$? = 1 && $(BIN)/pytest --last-failed --exitfirst; }

# PyTorch, Transformers and Lightning, for tests/training. They are the job's and not ours, so they
# have an environment of their own.
training: .venv-training/.installed
.venv-training/.installed: tests/training/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

check: lint
	$(PYTEST) -n 2 -q -m "not slow"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make bench ONLY="coverage kills"` runs some of them.
# Where Python may not write bytecode, each process would compile every changed file again.
bench: $(VENV)/.peers
	$(BIN)/python -m compileall -q $(SOURCE)
	$(BIN)/python -m benchmarks $(ONLY)

# The quick tests, on the lowest version of each dependency that pyproject.toml allows.
LOWEST := build/lowest
lowest: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable .
	$(BIN)/uv pip freeze --quiet --python $(LOWEST) --exclude-editable > $(LOWEST)/pins.txt
	$(BIN)/uv pip install --quiet --python $(LOWEST) --compile-bytecode \
		--constraint $(LOWEST)/pins.txt --group dev
	$(LOWEST)/bin/pytest -q -m "not slow"

# Traces the connections of each Ray that pyproject.toml allows, with its dashboard's packages, and
# checks its token and a sweep on two nodes. Needs root: Ray runs in namespaces with no route out.
RAYS ?= 2.57.0 2.58.2 2.59.0 2.60.1 2.61.0
rays: $(addprefix ray-,$(RAYS))
ray-%: $(VENV)/.dev
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --target build/$@ \
		"ray[default]==$*"
	PYTHONPATH=$(CURDIR)/build/$@ WATTSWEEP_TEST_RAY=$* $(BIN)/pytest -q \
		tests/orchestrator/sweeps/test_embedded_ray.py tests/orchestrator/cluster/on_each_ray.py

# Each documented install, where there is only a driver. `ONLY="sweep and cuda13"` picks, as -k does.
installs: $(VENV)/.dev
	$(BIN)/pytest -v -rP tests/installs/on_a_bare_node.py -k "$(ONLY)"

docs: $(VENV)/.dev
	$(BIN)/python -m tests.docs.cli_reference

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --all-extras --group dev --group peers --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	$(BIN)/python -m compileall -q $(SOURCE)
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable . --group dev
	$(BIN)/python -m compileall -q $(SOURCE)
	touch $@

$(VENV)/.peers: $(VENV)/.dev
	$(INSTALL) --group peers
	touch $@
