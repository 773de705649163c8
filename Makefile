PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
LOWEST ?= .venv/lowest
TESTS ?= --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo test lint installs lowest benchmarks

demo: .venv/.package
	$(BIN)/btdqn demo

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest $(TESTS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A wheel and a git install must each run the demo from a folder that has a strategies.py of its own.
installs: .venv/.dev
	set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; python="$(CURDIR)/$(BIN)/python"; \
	"$$python" -m pip wheel --quiet --no-deps --wheel-dir "$$work" .; \
	"$$python" -m pip install --quiet --no-deps --target "$$work/wheel" "$$work"/*.whl; \
	"$$python" -m pip install --quiet --no-deps --target "$$work/git" "git+file://$(CURDIR)"; \
	cd "$$work"; echo 'raise SystemExit("the wrong strategies.py was imported")' > strategies.py; \
	for way in wheel git; do \
		export PYTHONPATH="$$work/$$way"; \
		"$$python" -c "import btdqn, sys; sys.exit(not btdqn.__file__.startswith('$$work/$$way'))"; \
		"$$python" -m btdqn demo --out "$$way-demo" > /dev/null; \
		test -s "$$way-demo/nasdaq/report.html"; \
	done

# The tests, on the lowest version of each package that pyproject.toml admits. TORCH=2.13.0 takes another PyTorch.
lowest:
	$(PYTHON) -m venv $(LOWEST)
	grep -oE '"[a-z0-9-]+(\[[a-z]+\])?>=[0-9.]+' pyproject.toml \
		| sed -E 's/"|\[.*\]//g; s/>=/==/; $(if $(TORCH),s/^torch==.*/torch==$(TORCH)/)' > $(LOWEST)/lowest.txt
	$(LOWEST)/bin/python -m pip install --quiet --constraint $(LOWEST)/lowest.txt --editable ".[dev]"
	OMP_NUM_THREADS=1 NUMBA_CACHE_DIR=$(abspath $(LOWEST))/numba $(LOWEST)/bin/pytest $(TESTS)

benchmarks: .venv/.dev
	$(INSTALL) ".[bench]"
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.package: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@ .venv/.package
