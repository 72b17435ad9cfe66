"""What both of the package's servers need of FastAPI and uvicorn."""

import socket

import fastapi
import uvicorn
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from remixmatch_tf.support.errors import UserError

LOOPBACK = "127.0.0.1"


def new_app() -> fastapi.FastAPI:
    """It answers a mistake with {"error": message}. It has no docs, which would load scripts."""

    def refuse(_: fastapi.Request, error: Exception) -> JSONResponse:
        if isinstance(error, HTTPException):
            return JSONResponse({"error": error.detail}, error.status_code)
        message = str(error).encode(errors="backslashreplace").decode()
        return JSONResponse({"error": message}, 400)

    app = fastapi.FastAPI(openapi_url=None)
    for kind in (UserError, HTTPException):
        app.add_exception_handler(kind, refuse)
    return app


def listen(host: str, port: int) -> socket.socket:
    """Port 0 takes any free one."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Give another --port."
        ) from error
    # Connections inherit this. Without it, every answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: fastapi.FastAPI, listener: socket.socket) -> None:
    """Until a signal comes. The requests that have begun are answered first."""
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=20, ws="none")
    uvicorn.Server(config).run([listener])
