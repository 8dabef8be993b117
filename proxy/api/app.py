"""The FastAPI application: everything but `/mcp/`."""

from importlib.metadata import version

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError

from ...approvals.states import Refused
from ...ledger.transaction import LedgerUnavailable
from ..access import Access
from ..pages.routes import ROUTERS as PAGES
from ..runtime import Runtime
from ..telemetry import gauges, instruments
from . import approvals, callbacks, deliveries, runs
from .common import Services, json_response, new_router

log = structlog.get_logger()

_health = new_router("")


@_health.get("/healthz")
async def alive() -> Response:
    return json_response({"status": "ok"})


@_health.get("/readyz")
async def ready(runtime: Services) -> Response:
    """Ready while we can write the ledger. An upstream that is down is reported, but the others still work."""
    await runtime.lease.renew()
    upstreams = {name: "up" if upstream.connected else "down" for name, upstream in runtime.upstreams.items()}
    return json_response({"status": "ok", "upstreams": upstreams})


@_health.get("/metrics", response_class=Response)
async def scrape(runtime: Services) -> Response:
    """Prometheus text. It needs no token: it holds only counts, and names from the config and the upstreams."""
    await gauges.refresh(runtime)
    return Response(instruments.prometheus_text(), media_type=instruments.CONTENT_TYPE)


async def _error_response(_request: Request, error: Exception) -> Response:
    if isinstance(error, Refused):
        return json_response({"detail": str(error)}, error.status)
    if isinstance(error, RequestValidationError):
        problems = [f"{'.'.join(map(str, each['loc'][1:])) or 'the body'}: {each['msg']}" for each in error.errors()]
        return json_response({"detail": "; ".join(problems[:20])}, 422)
    log.error("the ledger is unavailable", error=str(error))
    return json_response({"detail": "The ledger is unavailable. Try again shortly."}, 503, {"Retry-After": "1"})


def create_api(runtime: Runtime, access: Access) -> FastAPI:
    # FastAPI's documentation pages load scripts from other hosts.
    app = FastAPI(title="stategate", version=version("stategate"), docs_url=None, redoc_url=None)
    app.state.runtime, app.state.access = runtime, access
    for router in (_health, runs.router, approvals.router, callbacks.router, deliveries.router, *PAGES):
        app.include_router(router)
    for error in (Refused, RequestValidationError, LedgerUnavailable):
        app.add_exception_handler(error, _error_response)
    return app
