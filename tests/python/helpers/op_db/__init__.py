"""Compares frit's PyTorch device with PyTorch's CPU over `op_db`, the table of PyTorch's own tests."""
