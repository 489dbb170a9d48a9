"""Training steps of models from transformers and timm, through frit's PyTorch device and through PyTorch's own."""
