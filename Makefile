# Every target works on a fresh clone: it makes .venv and installs what it needs.
PYTHON ?= python3
VENV_PYTHON := .venv/bin/python
TAGBED := $(VENV_PYTHON) -m tagbed
INSTALL := -m pip install --quiet --constraint constraints.txt --editable
PYTEST := -m pytest --numprocesses 2 --dist loadfile
STAGES := $(filter-out app,$(patsubst %/__init__.py,%,$(wildcard */__init__.py)))

.PHONY: jet-fits transfer-functions models run test test-lowest test-bounds constraints validate bench docs lint style types imports lint-tools type-tree

run: .venv/installed
	$(TAGBED) run quickstart --out out/quickstart --force

test: .venv/installed-test
	$(VENV_PYTHON) $(PYTEST)

# With each of tagbed's dependencies at the lowest version that pyproject.toml allows.
test-lowest: build/lowest/installed
	build/lowest/bin/python $(PYTEST)

# With kernels that check every index. They are cached apart from the usual ones. The track fit is then not
# vectorised, and its last bit depends on a track's place in its batch.
test-bounds: .venv/installed-test
	NUMBA_BOUNDSCHECK=1 $(VENV_PYTHON) $(PYTEST) -k 'not batch_size_changes_no_bit'

# Pins today's newest versions for the other targets. Run `make test` before you commit the file.
constraints:
	$(PYTHON) -m venv --clear build/newest
	build/newest/bin/python -m pip install --quiet --editable '.[lint]'
	build/newest/bin/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt

validate: .venv/installed-test
	$(VENV_PYTHON) -m pytest -m validate

bench: .venv/installed-test .venv/installed-pythia
	$(VENV_PYTHON) benchmarks/everything.py

docs: .venv/installed
	$(VENV_PYTHON) docs/write_tables.py

jet-fits: .venv/installed
	$(VENV_PYTHON) -m tagbed.commands.jet_fits

transfer-functions: .venv/installed
	$(VENV_PYTHON) -m tagbed.commands.transfer_fits

# Run it after jet-fits, whenever the simulation has changed.
models: .venv/installed-train
	set -e; for card in cms2016 atlas_run2; do $(TAGBED) train all --detector $$card --out taggers/models/$$card --force; done

lint: style types imports

style: lint-tools
	$(VENV_PYTHON) -m ruff check .
	$(VENV_PYTHON) -m ruff format --check .

types: lint-tools type-tree
	MYPYPATH=build/types $(VENV_PYTHON) -m mypy -p tagbed

imports: lint-tools type-tree
	PYTHONPATH=build/types $(VENV_PYTHON) -c 'from importlinter.cli import lint_imports_command as lint; lint()' --no-cache --no-logo

lint-tools:
	@$(VENV_PYTHON) -c 'import importlinter, mypy, ruff, tagbed' 2>/dev/null || $(MAKE) .venv/installed-lint

# mypy and import-linter cannot follow package-dir in pyproject.toml, so they get the installed layout as links.
type-tree:
	@rm -rf build/types && mkdir -p build/types/tagbed
	@ln -s $(addprefix ../../../,$(wildcard app/*) $(STAGES)) build/types/tagbed/

$(VENV_PYTHON):
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(VENV_PYTHON)
	$(VENV_PYTHON) $(INSTALL) .
	@touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(VENV_PYTHON)
	$(VENV_PYTHON) $(INSTALL) '.[$*]'
	@touch $@ .venv/installed

build/lowest/installed: pyproject.toml
	$(PYTHON) -m venv --clear build/lowest
	sed -n '/^dependencies = /,/^]/s/^ *"\([^>]*\)>=\([^,"]*\).*/\1==\2/p' pyproject.toml > build/lowest/constraints.txt
	build/lowest/bin/python -m pip install --quiet --constraint build/lowest/constraints.txt --editable '.[test]'
	@touch $@
