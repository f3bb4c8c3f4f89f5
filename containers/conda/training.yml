# conda-forge picks PyTorch's CUDA build where it finds an NVIDIA driver, and the small CPU build elsewhere.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.14
  - pytorch>=2.10
  - pip
  - pip: ["--constraint ../../constraints.txt", "../.."]
