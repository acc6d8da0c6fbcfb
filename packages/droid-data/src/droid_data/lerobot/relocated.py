"""The store behind `data_root`."""

from droid_data.stores import Store


class Relocated(Store):
    """One store's metadata, with the rows and videos of another."""

    def __init__(self, metadata: Store, payload: Store) -> None:
        self._metadata, self._payload = metadata, payload
        self.source, self.connections = payload.source, payload.connections

    def _holder(self, path: str) -> Store:
        return self._metadata if path.partition("/")[0] == "meta" else self._payload

    def read_some(self, path: str, start: int, stop: int | None) -> tuple[bytes, int]:
        return self._holder(path).read_some(path, start, stop)

    def list(self, folder: str = "") -> dict[str, int]:
        return self._holder(folder).list(folder)

    def folders(self, folder: str = "") -> tuple[str, ...]:
        return self._holder(folder).folders(folder)

    def child(self, folder: str) -> Store:
        return self._holder(folder).child(folder)
