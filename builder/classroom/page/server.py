"""Serves the page on the loopback address until Ctrl-C."""

import secrets
import socket
import threading
import webbrowser
import zlib
from contextlib import suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from nicegui import ui

from builder.classroom.page.document import Document
from builder.classroom.page.guard import Guard
from builder.classroom.page.layout import STATIC, Page
from builder.errors import InputError
from builder.models import Model
from builder.spec.overrides import Catalogue
from builder.support.wording import argument

PORTS = range(20_000, 30_000)  # below those that systems hand out by themselves
PORTS_TRIED = 20


def serve(
    path: Path, catalogue: Catalogue, run: Model | None, *, is_writable: bool, port: int, open_browser: bool
) -> None:
    Document(path, catalogue, is_writable=is_writable)  # a file that cannot be read is refused here
    listener = _listen_on(port) if port else _listen_for(path)

    @ui.page("/")
    def index() -> None:
        try:
            Page(Document(path, catalogue, is_writable=is_writable), run)
        except InputError as error:
            ui.label(str(error))

    app = FastAPI(openapi_url=None)
    app.mount("/static", StaticFiles(directory=STATIC))
    ui.run_with(
        app, title="cnn-builder", language="en-US", tailwind=False, reconnect_timeout=60, show_welcome_message=False
    )
    port, token = listener.getsockname()[1], secrets.token_urlsafe()
    address = f"http://127.0.0.1:{port}/?token={token}"
    print(address, flush=True)
    if open_browser:
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    config = uvicorn.Config(
        Guard(app, port, token), log_level="error", proxy_headers=False, timeout_graceful_shutdown=1
    )
    with listener, suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def _listen_on(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise InputError(f"{argument('port')}: cannot listen on {port}: {error}; leave it out for a free one") from None


def _listen_for(path: Path) -> socket.socket:
    """A browser keeps drafts by port, so a file gets the same one each time."""
    first = PORTS[zlib.crc32(bytes(path.resolve())) % len(PORTS)]
    for port in range(first, first + PORTS_TRIED):
        with suppress(InputError):
            return _listen_on(port)
    return _listen_on(0)
