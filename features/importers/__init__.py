"""`clicktide import`: public data sets, from the files that their publishers ship."""

from clicktide.features.importers.datasets import DatasetName, import_dataset

__all__ = ["DatasetName", "import_dataset"]
