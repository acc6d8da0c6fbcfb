"""Where a dataset's bytes come from: a folder, the Hub, or an fsspec filesystem."""

from droid_data.stores.base import Store
from droid_data.stores.source import find_roots, open_store

__all__ = ["Store", "find_roots", "open_store"]
