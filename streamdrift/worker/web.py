"""The worker's Faust web views: health checks, metrics and the live page."""

from collections.abc import Awaitable, Callable, Iterable
from ipaddress import ip_address
from typing import Any

import faust
from aiohttp.typedefs import Handler
from aiohttp.web import (
    HTTPForbidden,
    HTTPNotFound,
    Request,
    Response,
    StreamResponse,
    json_response,
    middleware,
)
from faust.web.base import BlueprintManager
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from streamdrift.worker.live import LivePages
from streamdrift.worker.metrics import registry
from streamdrift.worker.status import Health


def mount(app: faust.App, statuses: Iterable[Health]) -> None:
    """Add the views to an app whose web server has not started. Each request reads `statuses`."""
    metrics = registry(statuses)
    pages = LivePages(statuses)

    def chosen(request: Request) -> list[Health]:
        names = request.query.getall("monitor", [])
        if set(names) - {status.name for status in statuses}:
            raise HTTPNotFound(text="This worker runs no such monitor.\n")
        return [status for status in statuses if status.name in names or not names]

    async def liveness(request: Request) -> Response:
        return _verdict({status.name: status.alive for status in chosen(request)})

    async def readiness(request: Request) -> Response:
        blind = {status.name: causes for status in chosen(request) if (causes := status.causes)}
        ready = {status.name: status.ready for status in chosen(request)}
        return _verdict(ready, **({"blind": blind} if blind else {}))

    async def scrape(_: Request) -> Response:
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return Response(body=generate_latest(metrics), headers=headers)

    async def live_page(request: Request) -> Response:
        reply = await pages.get(request.path, request.query)
        return Response(status=reply.status, headers=reply.headers, body=reply.body)

    async def close(*_: Any, **__: Any) -> None:
        pages.close()

    # Faust's own views describe tables and Kafka topics, and this app has neither.
    app.web.blueprints = BlueprintManager()
    _page(app, "/healthz", liveness)
    _page(app, "/readyz", readiness)
    _page(app, "/metrics", scrape)
    _page(app, "/", live_page)
    _page(app, "/live/{tail:.*}", live_page)
    if _is_loopback(app.conf.web_bind):
        app.web.web_app.middlewares.append(_local_names_only)  # type: ignore[attr-defined]
    app.on_before_shutdown.connect(close)


def _page(app: faust.App, path: str, answer: Callable[[Request], Awaitable[Response]]) -> None:
    async def get(_: faust.web.View, request: Any, **__: str) -> Any:
        return await answer(request)

    app.page(path, name=path)(get)


def _verdict(monitors: dict[str, bool], **details: object) -> Response:
    ok = all(monitors.values())
    return json_response({"ok": ok, "monitors": monitors, **details}, status=200 if ok else 503)


@middleware
async def _local_names_only(request: Request, handler: Handler) -> StreamResponse:
    """Keep out a web site that points its own name at 127.0.0.1 to read through a browser."""
    if not _is_loopback(request.url.host or ""):
        raise HTTPForbidden(text="This worker listens on loopback. Ask for it as localhost.\n")
    return await handler(request)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
