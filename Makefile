PYTHON ?= python3
RUN := .venv/bin/python -m

.PHONY: setup lab test lint notebooks

setup: .venv/ready  ## build .venv, and compile the CPU kernels once

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'teachkit needs Python 3.11 or later: make PYTHON=python3.11')"
	$(PYTHON) -m venv .venv
	$(RUN) pip install --constraint constraints.txt --editable ".[dev,data,models]"
	.venv/bin/python -c "import torch; from teachkit import sab; sab.SAB(1, 1, 1)(torch.ones(1, 2, 1)).outputs.sum().backward()"
	touch $@

lab: setup  ## open the lessons
	$(RUN) teachkit lab

test: setup  ## the tests, and every lesson's printed output
	$(RUN) pytest --nbval --nbval-current-env tests notebooks

lint: setup
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

notebooks: setup  ## run the lessons again and store their outputs; needs Chrome or Chromium
	JUPYTER_PREFER_ENV_PATH=1 .venv/bin/python tools/refresh_notebooks.py notebooks/*.ipynb
