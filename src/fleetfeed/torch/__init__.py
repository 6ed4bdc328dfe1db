"""Batches and loaders for PyTorch and TorchRec. Importing this imports torch."""

from fleetfeed.torch.iterable import IterableDataset
from fleetfeed.torch.loader import DataLoader
from fleetfeed.torch.tensors import TensorBatch, to_tensors

__all__ = ["DataLoader", "IterableDataset", "TensorBatch", "to_tensors"]
