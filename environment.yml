# conda env create -f environment.yml && conda activate minimtvc
# For an NVIDIA GPU, then: conda install -c conda-forge cupy
name: minimtvc
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - av>=18
  - filelock
  - h5py
  - huggingface_hub
  - ipython
  - jinja2
  - jupyterlab
  - matplotlib-base
  - nbformat
  - numpy>=2
  - openjdk=17  # for METEOR
  - pooch
  - psutil
  - pycocoevalcap
  - pydantic>=2.7
  - safetensors
  - threadpoolctl
  - tokenizers<1
  - tomli-w
  - tqdm
  - typer
  - pip
  - pip:
      - -e .[lessons]
