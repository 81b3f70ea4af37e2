PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run serve test test-tools lint

run: $(VENV)/.installed
	$(BIN)/fidelbpe train --data data/sample --name sample --vocab-size 1500

serve: $(VENV)/.installed
	$(BIN)/fidelbpe serve

test: $(VENV)/.installed-dev $(VENV)/.installed-stock
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

# mypy can't follow the package's three source folders, so it gets them linked into one.
lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typecheck && mkdir -p build/typecheck/fidelbpe
	ln -s "$(CURDIR)"/src/fidelbpe/* "$(CURDIR)/flows" "$(CURDIR)/tasks" build/typecheck/fidelbpe/
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv --upgrade-deps $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --quiet --editable '.[all,dev]'
	touch $@ $(VENV)/.installed

# Releases must also load in these versions, which can't share an environment with ours.
# The oldest has no build for Python 3.13 or later.
$(VENV)/.installed-stock: | $(BIN)/python
	$(BIN)/pip install --quiet --upgrade --no-compile --no-warn-conflicts --target $(VENV)/stock/tokenizers1 'tokenizers>=1,<2'
	$(BIN)/pip install --quiet --upgrade --no-compile --no-warn-conflicts --target $(VENV)/stock/transformers4 'transformers>=4.57,<5'
	$(BIN)/pip install --quiet --upgrade --no-compile --no-warn-conflicts --target $(VENV)/stock/oldest 'transformers==4.44.*; python_version < "3.13"' jinja2
	touch $@

# What the tests would otherwise skip. It needs npm and micromamba, and takes about 2 GB.
test-tools: $(VENV)/.installed-dev
	$(BIN)/pip install --quiet torch==2.13.0 accelerate peft sentence-transformers
	$(BIN)/pip install --quiet --upgrade --no-compile --no-deps --target $(VENV)/stock/megatron 'megatron-core==0.16.*'
	npm install --silent --no-package-lock --prefix $(VENV)/stock/js '@huggingface/tokenizers@0.2'
	test -d $(VENV)/stock/llama || micromamba create --quiet --yes --prefix $(VENV)/stock/llama -c conda-forge 'llama.cpp=*=cpu*'
