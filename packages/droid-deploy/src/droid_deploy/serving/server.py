"""The websocket server: a thread and a conversation for each connection."""

import hmac
import ipaddress
import logging
import socket
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from droid_deploy.bundle.policy import Bundle
from droid_deploy.errors import DeployError, import_extra
from droid_deploy.serving import wire
from droid_deploy.serving.openpi import REPLY_ROWS, Conversation, check_servable

MAX_MESSAGE_BYTES = 16 * 2**20
"""Room for two 1080p images; clients send 0.3 MB."""
_SERVER_ERROR = 1011

log = logging.getLogger(__name__)


def open_server(
    bundle: Bundle, actions: str, *, host: str = "127.0.0.1", port: int = 8000, api_key: str | None = None
) -> Any:
    """A listening server of the `websockets` package: call `serve_forever()`, and `shutdown()` from elsewhere."""
    websockets = import_extra("websockets.sync.server", "serve")
    closed = import_extra("websockets.exceptions", "serve").ConnectionClosed
    check_servable(bundle, actions)
    metadata = wire.pack({"actions": actions, "action_shape": [REPLY_ROWS, 8], "fps": bundle.fps})

    def admit(connection: Any, request: Any) -> Any:
        if request.path == "/healthz":
            return connection.respond(HTTPStatus.OK, "OK\n")
        offered = "".join(request.headers.get_all("Authorization")).encode(errors="replace")
        if api_key and not hmac.compare_digest(offered, f"Api-Key {api_key}".encode()):
            return connection.respond(HTTPStatus.UNAUTHORIZED, "This server needs its API key.\n")
        return None

    def converse(connection: Any) -> None:
        conversation = Conversation(bundle)
        with suppress(closed):
            connection.send(metadata)
            try:
                for message in connection:
                    connection.send(wire.pack(conversation.reply(wire.unpack(message))))
            except DeployError as error:
                log.warning("closing the connection from %s: %.500r", connection.remote_address[0], str(error))
                connection.send(str(error))
                connection.close(_SERVER_ERROR, "The request was refused; the previous frame says why.")

    # A web page may reach loopback too, but a browser always sends an Origin, and no robot client does.
    options = {"compression": None, "max_size": MAX_MESSAGE_BYTES, "origins": [None], "process_request": admit}
    return websockets.serve(converse, sock=_listen(host, port, api_key), **options)


def _listen(host: str, port: int, api_key: str | None) -> socket.socket:
    if not 0 <= port < 2**16:
        raise DeployError(f"--port must be from 0 to {2**16 - 1}, not {port}")
    if api_key and not (api_key.isascii() and api_key.isprintable() and api_key == api_key.strip()):
        raise DeployError("an API key must be printable ASCII, with no space at either end")
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        if not api_key and not ipaddress.ip_address(address[0]).is_loopback:
            raise DeployError(f"{host} is open to other machines, so it needs an API key: set DROID_API_KEY")
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise DeployError(f"cannot listen on {host}, port {port}: {error}") from error
