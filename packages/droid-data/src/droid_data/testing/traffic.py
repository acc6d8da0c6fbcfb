"""What the stand-in Hub was asked and what it sent."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass
class Request:
    host: str
    """Either "hub" or "cdn"."""
    method: str
    path: str
    range: str | None
    has_token: bool
    kind: str = ""
    """One of "api", "resolver" and "cdn": the Hub keeps a quota for each of the first two."""
    file: str | None = None
    """The path inside the repository, where the request is for a file."""
    revision: str | None = None
    status: int = 0
    fault: str | None = None
    sent: int = 0
    """Bytes of the file."""


@dataclass(frozen=True)
class Traffic:
    requests: int
    api_requests: int
    resolver_requests: int
    cdn_requests: int
    bytes: int
    video_bytes: int
    meta_bytes: int
    faults: int
    expired_urls: int
    tokens_sent_to_cdn: int

    @classmethod
    def of(cls, log: Iterable[Request]) -> "Traffic":
        log = list(log)
        files = [(f"/{request.file}", request.sent) for request in log if request.file]
        at_cdn = [request for request in log if request.host == "cdn"]
        return cls(
            requests=len(log),
            api_requests=sum(request.kind == "api" for request in log),
            resolver_requests=sum(request.kind == "resolver" for request in log),
            cdn_requests=len(at_cdn),
            bytes=sum(sent for _, sent in files),
            video_bytes=sum(sent for file, sent in files if file.endswith(".mp4")),
            meta_bytes=sum(sent for file, sent in files if "/meta/" in file),
            faults=sum(request.fault is not None for request in log),
            expired_urls=sum(request.status == 403 for request in at_cdn),
            tokens_sent_to_cdn=sum(request.has_token for request in at_cdn),
        )
