"""Only the browser that was given the printed address gets through."""

import secrets
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse

LARGEST_REQUEST = 50_000_000
# The page's library builds its components from strings, so scripts need `eval`. Nothing may leave the machine.
POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-inline' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; font-src 'self' data:; frame-ancestors 'none'; form-action 'none'; base-uri 'none'"
)


class Guard:
    def __init__(self, app: Callable[..., Awaitable[None]], port: int, token: str) -> None:
        self.app, self.token = app, token
        self.hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}
        self.cookie = f"cnn-builder-{port}"  # a browser keeps one jar for all ports

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        refusal = self._refusal(HTTPConnection(scope))
        if refusal and scope["type"] == "websocket":
            return await send({"type": "websocket.close", "code": 1008})  # type: ignore[no-any-return]
        if refusal:
            return await PlainTextResponse(refusal, 403)(scope, receive, send)

        async def send_with_headers(message: Any) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Content-Security-Policy"] = POLICY
                headers["Referrer-Policy"] = "same-origin"
                if scope["path"].startswith("/static/"):  # another release may have served this port before
                    headers["Cache-Control"] = "no-cache"
                if scope["path"] == "/":
                    headers.append("Set-Cookie", f"{self.cookie}={self.token}; HttpOnly; SameSite=Strict; Path=/")
            await send(message)

        await self.app(scope, receive, send_with_headers)

    def _refusal(self, request: HTTPConnection) -> str | None:
        host = request.headers.get("host")
        if host not in self.hosts:
            return "This page answers only at the address that was printed."
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return "Other pages may not use this one."
        # The page itself needs the token in its address. The cookie serves only what that page then asks for.
        given = (
            request.query_params.get("token", "") if request.url.path == "/" else request.cookies.get(self.cookie, "")
        )
        if not secrets.compare_digest(given.encode(), self.token.encode()):
            return "Open the whole address that was printed, with its token. This browser still has your draft."
        length = request.headers.get("content-length", "0")
        if "transfer-encoding" in request.headers or int(length) > LARGEST_REQUEST:
            return "That is too large."
        return None
