"""A threaded loopback HTTP server that stops at once and leaves no thread."""

import contextlib
import socket
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

THREAD_NAME = "stand-in-hub"


class LoopbackServer(HTTPServer):
    request_queue_size = 512

    def __init__(self, answer: Callable[[BaseHTTPRequestHandler], None], port: int = 0) -> None:
        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def respond(self) -> None:
                answer(self)

            do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = respond

            def log_message(self, *_: Any) -> None:
                pass

        super().__init__(("127.0.0.1", port), Handler)
        self._connections: dict[socket.socket, threading.Thread] = {}
        self._listener = threading.Thread(target=self.serve_forever, args=(0.01,), name=THREAD_NAME, daemon=True)
        self._listener.start()

    def process_request(self, request: Any, client_address: Any) -> None:
        thread = threading.Thread(target=self._serve, args=(request, client_address), name=THREAD_NAME, daemon=True)
        self._connections[request] = thread
        thread.start()

    def _serve(self, request: socket.socket, client_address: Any) -> None:
        try:
            self.finish_request(request, client_address)
        except ConnectionError:
            pass  # Clients hang up on bodies that they no longer want.
        finally:
            self.shutdown_request(request)
            del self._connections[request]

    def stop(self) -> None:
        self.shutdown()
        self._listener.join()
        self.server_close()
        for connection, thread in self._connections.copy().items():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            thread.join()
