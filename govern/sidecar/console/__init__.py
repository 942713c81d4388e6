"""The page on which a person watches runs and answers held events."""

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Router

from govern.sidecar import webhook
from govern.sidecar.console import page
from govern.sidecar.console.api import ConsoleApi
from govern.sidecar.gateway import Gateway


def install(app: Router, gateway: Gateway) -> None:
    webhook.install(gateway)
    app.add_route("/", _lead, ["GET"])
    app.add_route("/console", _page, ["GET"])
    ConsoleApi(gateway).install(app)


async def _lead(_: Request) -> Response:
    return RedirectResponse("console", headers=page.HEADERS)  # Relative, to work under a proxy's prefix.


async def _page(_: Request) -> Response:
    return page.response()
