"""Datasets, image transforms and batches."""

from ._collate import default_collate, pad_sequence
from ._datasets import Dataset, ImageFolder, RecordDataset, RecordWriter, Subset, TensorDataset, random_split
from ._loader import DataLoader
from ._samplers import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)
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
    "BatchSampler", "CenterCrop", "Compose", "DataLoader", "Dataset", "ImageFolder", "Normalize", "RandomCrop",
    "RandomHorizontalFlip", "RandomResizedCrop", "RandomSampler", "RandomVerticalFlip", "RecordDataset", "RecordWriter",
    "Resize", "Sampler", "SequentialSampler", "Subset", "SubsetRandomSampler", "TensorDataset", "ToTensor", "Transform",
    "WeightedRandomSampler", "default_collate", "pad_sequence", "random_split",
]  # fmt: skip
