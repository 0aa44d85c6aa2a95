# In an environment of your own, such as conda's, add `SETUP=` to skip making .venv.
PYTHON ?= python3
SETUP ?= .venv/installed
BIN = $(if $(SETUP),.venv/bin/)

.PHONY: book test notebooks

book: $(SETUP)
	$(BIN)jupyter-book build . --all --warningiserror --nitpick --keep-going

test: $(SETUP)
	$(BIN)ruff check .
	$(BIN)ruff format --check .
	$(BIN)mypy
	$(BIN)pytest --nbval tests notebooks/*.ipynb
	$(MAKE) book

# Rebuild each .ipynb from its .py, and store fresh outputs for nbval.
notebooks: $(SETUP)
	$(BIN)jupytext --to ipynb notebooks/*.py
	TQDM_DISABLE=1 $(BIN)jupyter nbconvert --execute --inplace \
		--ExecutePreprocessor.record_timing=False notebooks/*.ipynb

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --editable '.[book,test]'
	touch $@
