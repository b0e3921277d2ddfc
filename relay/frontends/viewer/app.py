"""The web application: its routes, access control, security headers and error pages."""

import hmac
import ipaddress
from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from relay.client import Client
from relay.errors import Corrupt, RelayError
from relay.frontends.viewer import api, pages
from relay.frontends.viewer.index import Index
from relay.frontends.viewer.renderer import render

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
}
COOKIE = "relay_token"
NO_TOKEN = "This needs the token. Open the address that `relay view` printed, or add ?token= and your RELAY_VIEW_TOKEN."


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def refusal(request: Request, token: str | None) -> Response | None:
    if token is None:
        # A web page can point a name of its own at 127.0.0.1, but it cannot forge this header.
        wrong_host = "That host name is not served here. Open the address that `relay view` printed."
        return None if is_loopback(request.url.hostname) else PlainTextResponse(wrong_host, 421)
    bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
    given = request.query_params.get("token") or bearer or request.cookies.get(COOKIE, "")
    if not hmac.compare_digest(given.encode(), token.encode()):
        return PlainTextResponse(NO_TOKEN, 401)
    if "token" in request.query_params:
        query = request.url.remove_query_params("token").query
        moved = RedirectResponse(f"/{request.url.path.lstrip('/')}{'?' * bool(query)}{query}", 303)
        moved.set_cookie(COOKIE, token, httponly=True, samesite="lax")
        return moved
    return None


def create_app(client: Client, token: str | None = None) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from elsewhere.
    app = FastAPI(title="ReproRelay", version="1", docs_url=None, redoc_url=None, openapi_url="/api/openapi.json")
    app.state.client, app.state.index, app.state.closing = client, Index(client.store, client.settings), False
    app.include_router(api.router, prefix="/api")
    app.include_router(pages.router, include_in_schema=False)
    app.mount(
        "/static",
        StaticFiles(directory=Path(__file__).with_name("static"), packages=[("relay.artifact.html", "static")]),
    )

    @app.middleware("http")
    async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        response = refusal(request, token) or await proceed(request)
        response.headers.update(HEADERS)
        return response

    def explain(request: Request, error: Exception) -> Response:
        status, message = 409 if isinstance(error, Corrupt) else 503, str(error)
        if isinstance(error, HTTPException):
            status, message = error.status_code, error.detail
        elif isinstance(error, RequestValidationError):
            status, message = 422, "{loc[1]}: {msg}.".format(**error.errors()[0])
        if request.url.path.startswith("/api/"):
            return JSONResponse({"detail": message}, status)
        return HTMLResponse(render("error", status=status, message=message), status)

    for kind in (HTTPException, RequestValidationError, RelayError):
        app.add_exception_handler(kind, explain)
    return app
