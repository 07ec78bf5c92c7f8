"""Keeps other web sites away from the dashboard, which has no login."""

from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

# Against DNS rebinding: a site that points its name at 127.0.0.1 still sends that name as the Host.
HOSTS = ("127.0.0.1", "localhost")
MAX_BODY_BYTES = 16_384
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


async def guard(request: Request, call_next: RequestResponseEndpoint) -> Response:
    response = _refusal(request) or await call_next(request)
    response.headers.update(HEADERS)
    return response


def _refusal(request: Request) -> Response | None:
    host = request.headers.get("host", "")
    if host.partition(":")[0] not in HOSTS:
        return PlainTextResponse("Open the dashboard as 127.0.0.1 or localhost.", 403)
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return PlainTextResponse("Only the dashboard's own page may send requests.", 403)
    if request.method == "POST":
        # A form cannot send JSON, and another site's script needs a CORS preflight, which we never allow.
        if request.headers.get("content-type", "").partition(";")[0] != "application/json":
            return PlainTextResponse("Send application/json.", 415)
        if int(request.headers.get("content-length", MAX_BODY_BYTES + 1)) > MAX_BODY_BYTES:
            return PlainTextResponse(f"Send at most {MAX_BODY_BYTES:,} bytes, with a Content-Length.", 413)
    return None
