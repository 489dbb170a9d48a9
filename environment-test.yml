# The peers that tests and benchmarks compare with, and the linters. They have an environment of their own because
# PyTorch's MKL build replaces the OpenMP runtime. `./dev demo` does not install it.
name: frit-test
channels:
  - conda-forge
dependencies:
  - python >=3.12,<3.13
  - pytorch >=2.10 cpu_mkl*
  - torchvision * cpu*
  - pillow >=11
  - numpy >=2
  - scipy >=1.14
  - safetensors >=0.4
  - array-api-strict >=2.4
  - hypothesis >=6.130
  - pytest >=8
  - pytest-xdist >=3.5
  - ruff >=0.12
  - mypy >=1.15
  - clang-tools >=22,<23
  - clang >=22,<23
  - compiler-rt >=22,<23
  - python-clang >=22,<23
  - gxx_impl_win-64 >=14,<15  # MinGW, only to check that the portable parts compile.
  - llama.cpp * cpu*
  - vulkan-validation-layers >=1.4.321
  - pip
  - pip:
      # conda-forge's builds would hold protobuf, and with it PyTorch, at an old version.
      - tensorboard>=2.18
      - onnx>=1.24  # Earlier node tests expect other results.
      - onnxruntime>=1.24
      - onnxscript>=0.5
      - transformers>=5
      - accelerate>=1.10
      - peft>=0.17
      - timm>=1.0.20
      - expecttest>=0.3  # PyTorch's table of operations imports it.
      - openai>=2
      - langchain-openai>=1
      - jsonschema>=4.18
      - gguf>=0.17
      - trl>=1.21,<1.22  # Only for its published chat templates, which change with each release.
