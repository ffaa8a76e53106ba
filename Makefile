# Each target does its own set-up: system packages, then the virtual environment in .venv.
PYTHON ?= python3
BIN := .venv/bin
# The newest libraries come out only for recent Pythons, and the lowest are built only for 3.11.
NEWEST_PYTHON ?= $(or $(shell pyenv prefix 3 2>/dev/null),$(PYTHON))
LOWEST_PYTHON ?= 3.11
TESTS ?= -n 2 --dist loadfile

BLENDER_PACKAGES := libx11-6 libxrender1 libxfixes3 libxi6 libxkbcommon0 libsm6 libgl1
DRAWING_PACKAGES := libglib2.0-0 libx11-6 libxext6 libxrender1 libexpat1 fonts-dejavu-core
RENDER_PACKAGES := libegl1 libegl-mesa0 libgl1-mesa-dri
GAME_PACKAGES := $(shell cat openarena_patch/packages.txt)

# Installs those of the given Debian packages that are missing, and says so.
define need
@if command -v dpkg-query >/dev/null; then \
  missing=$$(for p in $(1); do \
    dpkg-query -W -f '$${Status}' $$p 2>/dev/null | grep -q 'ok installed' || echo $$p; done | xargs); \
  if [ -n "$$missing" ]; then \
    echo "Installing system packages: $$missing"; sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
    $$sudo apt-get -qq update && $$sudo env DEBIAN_FRONTEND=noninteractive \
      apt-get -qq install -y --no-install-recommends $$missing >/dev/null; \
  fi; \
fi
endef

.PHONY: demo test versions newest lowest wheel lint score bench window openarena blender browser

demo: blender
	$(BIN)/qmodel run sink -o out/sink

test: blender openarena browser .venv/dev
	$(BIN)/pytest -q -n 2 --dist loadfile

# bpy holds NumPy back, so `make test` sees neither end of the versions that a user may get.
versions: newest lowest

newest: RESOLUTION := highest
newest: INTERPRETER = $(NEWEST_PYTHON)
lowest: RESOLUTION := lowest-direct
lowest: INTERPRETER = $(LOWEST_PYTHON)
newest lowest: wheel
	$(call need,$(DRAWING_PACKAGES))
	$(BIN)/uv venv -q --clear -p $(INTERPRETER) .venv-$@
	$(BIN)/uv pip compile -q -p .venv-$@ pyproject.toml --extra gym --no-deps --no-header \
	  --no-annotate --resolution $(RESOLUTION) -o .venv-$@/versions.txt
	$(BIN)/uv pip install -q -p .venv-$@ -c .venv-$@/versions.txt "$$(echo dist/*.whl)[gym,dev]"
	@xargs <.venv-$@/versions.txt
	@# The checkout goes last on the path: it gives the tests' helpers, and the wheel gives qmodel.
	pwd >"$$(echo .venv-$@/lib/*/site-packages)/checkout.pth"
	env -u PYTHONPATH PYTHONSAFEPATH=1 .venv-$@/bin/pytest -q -o pythonpath= \
	  -m 'not (blender or game or browser)' $(TESTS)

wheel: .venv/dev
	rm -f dist/*.whl
	$(BIN)/python -m build --wheel --no-isolation >/dev/null

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# DATA is the folder of the logs. TASKS may hold quoted globs of tasks, --aside and --jobs N.
score: .venv/dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.score $(DATA) $(TASKS)

# About 40 minutes. MACHINES may name DOT files of AALpy's, to learn beside the generated ones.
bench: export PEER_PYTHON := .venv-peers/bin/python
bench: export OPENBLAS_NUM_THREADS := 1
bench: blender openarena .venv/dev .venv-peers/ready
	for seed in 0 1 2; do $(BIN)/qmodel run openarena --seed $$seed -o out/walk-$$seed >/dev/null; done
	$(BIN)/python -m benchmarks.paper_table out/walk-0/trace.csv
	$(BIN)/python -m benchmarks.regions out/walk-?/trace.csv
	$(BIN)/python -m benchmarks.alergia $(MACHINES)
	$(BIN)/python -m benchmarks.speed --large
	set -e; for name in learning checking target reading drawing blender_step openarena_step goals; do \
	  $(BIN)/python -m benchmarks.$$name; done
	$(BIN)/python -m benchmarks.exploring sink
	$(BIN)/python -m benchmarks.exploring gym

# The extension in a real Blender window, under Xvfb. It unpacks 2 GB, and needs root or sudo.
window: blender
	tests/window/run.sh

openarena: .venv/base
	$(call need,$(GAME_PACKAGES) $(DRAWING_PACKAGES))
	$(BIN)/python -m qmodel.worlds.openarena_build

blender: .venv/base
	$(call need,$(sort $(BLENDER_PACKAGES) $(DRAWING_PACKAGES)))

browser:
	$(call need,chromium xvfb xdotool $(RENDER_PACKAGES))

$(BIN)/python:
	$(call need,$(shell $(PYTHON) -c 'import ensurepip' 2>/dev/null || echo python3 python3-venv))
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	@echo "Installing qmodel and Blender's Python module into .venv"
	$(BIN)/pip install -q --disable-pip-version-check -e '.[blender]'
	@touch $@

.venv/dev: .venv/base
	$(BIN)/pip install -q --disable-pip-version-check -e '.[blender,gym,dev]'
	@touch $@

.venv-peers/ready: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -q --disable-pip-version-check -r $<
	@touch $@
