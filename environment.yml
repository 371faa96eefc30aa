# From the clone: conda env create -f environment.yml && conda activate teachkit && teachkit lab
name: teachkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - numpy>=2.0,<2.4  # Triton 3.6's interpreter fails on loops with later ones
  - pytorch>=2.11,<2.14
  - numba>=0.61
  - jupyterlab>=4.2
  - ipywidgets>=8.1
  - anywidget>=0.9
  - plotly>=6.1
  - python-kaleido>=1.0
  - myst-nb>=1.3
  - furo
  - matplotlib-base>=3.9
  - pandas>=2.2
  - pyarrow
  - psutil
  - safetensors
  - tqdm
  - typer>=0.15
  - transformers>=5.9,<5.28
  - accelerate>=1.1,<2
  - datasets>=4.0
  - pillow
  - pypdf
  - pytest
  - pytest-xdist
  - nbval
  - hypothesis
  - pip
  - pip:
      - --editable .  # also brings Triton on Linux, if the build of PyTorch did not
