"""Datasets, image transforms and batches."""

from ._datasets import Dataset, ImageFolder, RecordDataset, RecordWriter, Subset, TensorDataset
from ._loader import DataLoader
from ._transforms import (
    CenterCrop,
    Compose,
    Normalize,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomVerticalFlip,
    Resize,
    ToTensor,
    Transform,
)

__all__ = [
    "CenterCrop", "Compose", "DataLoader", "Dataset", "ImageFolder", "Normalize", "RandomCrop", "RandomHorizontalFlip",
    "RandomResizedCrop", "RandomVerticalFlip", "RecordDataset", "RecordWriter", "Resize", "Subset", "TensorDataset",
    "ToTensor", "Transform",
]  # fmt: skip
