# In an environment of your own, such as conda's, add `SETUP=` to skip making .venv.
PYTHON ?= python3
SETUP ?= .venv/installed
BIN = $(if $(SETUP),.venv/bin/)

# The book's stored outputs are a CPU's, so only the GPU's own tests may see one.
CPU = CUDA_VISIBLE_DEVICES=

.PHONY: book test notebooks

book: $(SETUP)
	$(CPU) $(BIN)jupyter-book build . --all --warningiserror --nitpick --keep-going

test: $(SETUP)
	$(BIN)ruff check .
	$(BIN)ruff format --check .
	$(BIN)mypy
	$(CPU) $(BIN)pytest --nbval notebooks/*.ipynb tests --ignore tests/test_capture.py \
		--numprocesses auto --maxprocesses 4 --dist loadfile
	$(BIN)pytest tests/test_capture.py
	$(MAKE) book

# Rebuild each .ipynb from its .py, and store fresh outputs for nbval.
notebooks: $(SETUP)
	$(BIN)jupytext --to ipynb notebooks/*.py
	$(CPU) TQDM_DISABLE=1 $(BIN)jupyter nbconvert --execute --inplace \
		--ExecutePreprocessor.record_timing=False notebooks/*.ipynb

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --editable '.[book,test]'
	touch $@
