PYTHON ?= python3
RUN := .venv/bin/python -m

.PHONY: setup lab test lint notebooks figures gpu-check

setup: .venv/ready  ## build .venv, and compile and check the kernels once

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'teachkit needs Python 3.11 or later: make PYTHON=python3.11')"
	$(PYTHON) -m venv .venv
	$(RUN) pip install --constraint constraints.txt --editable ".[dev,data,models]"
	$(RUN) teachkit doctor
	touch $@

lab: setup  ## open the lessons
	$(RUN) teachkit lab

test: setup  ## the tests, and every lesson's printed output
	OMP_NUM_THREADS=1 $(RUN) pytest --numprocesses auto --maxprocesses 4 --dist loadfile \
		--nbval --nbval-current-env tests notebooks

lint: setup
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

notebooks: setup  ## run the lessons again and store their outputs; needs Chrome or Chromium
	.venv/bin/python tools/refresh_notebooks.py notebooks/*.ipynb

figures: setup  ## every slide figure, and their gallery; needs Chrome or Chromium
	.venv/bin/python tools/gallery.py

gpu-check:  ## on a GPU machine, from the source tree, with nothing installed; 9 minutes at most
	$(PYTHON) -m tools.gpu_check
