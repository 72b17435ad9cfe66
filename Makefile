PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -n 2 --dist=loadfile
# CUDA's libraries take gigabytes, so only a machine with NVIDIA's driver gets them.
CUDA ?= $(if $(shell command -v nvidia-smi 2>/dev/null),.venv/installed-cuda)

.PHONY: quickstart test test-slow test-all test-gpu replay lint docs site

quickstart: .venv/installed $(CUDA)
	$(BIN)/python train.py --flagfile=flags/quickstart.cfg

test: .venv/installed-dev
	$(PYTEST) -m "not slow"

test-slow: .venv/installed-dev
	$(PYTEST) -m slow

test-all: test test-slow

test-gpu: .venv/installed-dev $(CUDA)
	$(BIN)/python tests/gpu/run.py $(FLAGS)

replay: .venv/installed
	$(BIN)/python benchmarks/replay/replay_prepare.py $(DATA_DIR) $(FLAGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed
	$(BIN)/python docs/flag_reference.py

site: .venv/installed-dev
	$(BIN)/mkdocs build --strict

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -r requirements.txt -e .
	touch $@

.venv/installed-cuda: .venv/installed
	$(BIN)/python -m pip install -r requirements.txt -e ".[cuda]"
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(BIN)/python -m pip install -r requirements-dev.txt
	touch $@
