"""The programs that time PyTorch, SciPy, ONNX Runtime and llama.cpp."""
