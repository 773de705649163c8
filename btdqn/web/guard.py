"""Refusals, and keeping other web sites, which the same browser may have open, away from the app."""

import html
import re
from collections.abc import Awaitable, Callable
from importlib.resources import files

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from btdqn.escapes import printable

LOCAL = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # any port, as through an SSH tunnel
MOST_JSON_BYTES = 2**20


def refusal(request: Request, status: int, message: str, shown: str | None = None) -> Response:
    """JSON for a program, and a page for a browser that opened the address. `shown` is in the app's words."""
    message, shown = printable(message), printable(shown or message)
    if request.headers.get("sec-fetch-dest") != "document":
        return JSONResponse({"error": message, "shown": shown}, status)
    page = (files("btdqn.web") / "static" / "refusal.html").read_text(encoding="utf-8")
    return HTMLResponse(page.replace("{message}", html.escape(shown)), status)


async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    if not LOCAL.fullmatch(host):  # a site can point its own name at 127.0.0.1
        return refusal(request, 403, "The Host header is not this machine. Open the app at 127.0.0.1 or localhost.")
    if origin not in (None, f"http://{host}"):
        return refusal(request, 403, "The request comes from another site's page.")
    unbounded = "transfer-encoding" in request.headers
    if request.method == "POST" and (unbounded or int(request.headers.get("content-length", 0)) > MOST_JSON_BYTES):
        return refusal(
            request, 413, f"A request's JSON must state its length, and be at most {MOST_JSON_BYTES:,} bytes."
        )
    response = await proceed(request)
    response.headers.update(
        {"X-Frame-Options": "DENY", "X-Content-Type-Options": "nosniff", "Cache-Control": "no-cache"}
    )
    return response
