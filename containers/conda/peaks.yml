# MACS3 is compiled from source.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.14
  - c-compiler
  - cxx-compiler
  - zlib
  - pip
  - pip: ["--constraint ../../constraints.txt", "../..[peaks]"]
