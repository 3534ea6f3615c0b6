name: shapeprop
channels:
  - conda-forge
  - nodefaults
dependencies:
  # What shapeprop stands on
  - python=3.11
  - pytorch=2.13.0=cpu*
  - onnx=1.22
  - libonnx=1.22
  - libprotobuf=7.35
  - onnxruntime=1.26.*=*cpu*
  - nlohmann_json=3.12
  - pybind11=3.0
  - rich=15
  # Building
  - gxx_linux-64=14
  - cmake=4
  - ninja=1
  - ccache=4
  # Tests, benchmarks and their models
  - gtest=1.18
  - pytest=9
  - pytest-xdist=3
  - torchvision=0.28.*=cpu*
  - transformers=4.57.6
  - timm=1.0
  - benchmark=1.9
  # Linters
  - clang-22=22.1.0
  - clang-tools=22.1.0
  - ruff=0.16
  - mypy=2
  - pip
  - pip:
      - expecttest
      - onnx-shape-inference
      - tritonclient
