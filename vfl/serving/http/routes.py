"""The guest's HTTP routes."""

import copy
import json
import time
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from vfl.events import Log
from vfl.serving.http.access import require_access
from vfl.serving.http.body import RequestError, receive
from vfl.serving.http.schema import Schema
from vfl.serving.http.settings import HttpSettings
from vfl.version import VERSION

_JSON, _SCORE = "application/json", "/v1/score"
# An orchestrator's probes have no token.
_PROBES = ("/healthz", "/readyz")
READY, WAITING, STOPPING = "ready", "waiting", "stopping"


class Service(Protocol):
    """What the routes ask of the guest."""

    async def reply_to(self, body: bytes, size: int) -> bytes:
        """`size` is the work, in rows. Raises RequestError."""

    def readiness(self) -> str: ...

    def model_id(self) -> str: ...

    def score_route(self) -> Schema:
        """For the model in use."""

    def count_request(self, status: int, seconds: float) -> None: ...

    def metrics_text(self) -> bytes: ...


def _refusal(error: RequestError) -> Response:
    """In the form of FastAPI's own."""
    detail = [{"loc": ["body", *error.place] if error.status == 422 else [], "msg": str(error)}]
    headers = {"WWW-Authenticate": "Bearer"} if error.status == 401 else None
    return Response(json.dumps({"detail": detail}), error.status, headers, _JSON)


class _Guard:
    """It stands before FastAPI, and takes an applicant straight to the route."""

    def __init__(
        self, app: ASGIApp, score: Callable[[Request], Awaitable[Response]], settings: HttpSettings
    ) -> None:
        self._app, self._score, self._settings = app, score, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app, request = self._app, Request(scope, receive)
        try:
            if scope["path"] not in _PROBES:
                require_access(self._settings, scope["method"], request.headers)
        except RequestError as error:
            app = _refusal(error)
        else:
            if (scope["method"], scope["path"]) == ("POST", _SCORE):
                app = await self._score(request)
        await app(scope, receive, send)


def make_app(service: Service, settings: HttpSettings, log: Log) -> ASGIApp:
    # FastAPI's pages of documentation would load their scripts from the internet. Behind a proxy
    # that ends TLS, its redirects would send the token and the applicants to http://.
    app = FastAPI(
        title="vfl", version=VERSION, docs_url=None, redoc_url=None, redirect_slashes=False
    )

    @app.post(_SCORE, operation_id="score")
    async def score(request: Request) -> Response:
        """Scores one applicant or a batch. No host learns who they are."""
        started = time.perf_counter()
        try:
            body, size = await receive(request.stream(), request.headers)
            response = Response(await service.reply_to(body, size), media_type=_JSON)
        except RequestError as error:
            response = _refusal(error)
        except ClientDisconnect:
            response = _refusal(RequestError("The body was cut short.", status=400))
        except Exception as error:
            # Its own words might quote the request.
            cause = error.strerror if isinstance(error, OSError) else type(error).__name__
            log.warn(f"A request failed within the service: {cause}.")
            response = _refusal(RequestError("The service failed. See its log.", status=500))
        service.count_request(response.status_code, time.perf_counter() - started)
        return response

    @app.get("/healthz", operation_id="health")
    async def health() -> Response:
        """Answers as long as the process runs."""
        return Response(b'{"status":"alive"}', media_type=_JSON)

    waiting: dict[int | str, dict[str, Any]] = {
        503: {"description": "It waits for a host, or is stopping."}
    }

    @app.get("/readyz", responses=waiting, operation_id="readiness")
    async def readiness() -> Response:
        """Whether a request would be scored."""
        status = service.readiness()
        content = {"status": status, "model_id": service.model_id()}
        return JSONResponse(content, 503 if status in (WAITING, STOPPING) else 200)

    @app.get("/metrics", response_class=PlainTextResponse, operation_id="metrics")
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(service.metrics_text(), media_type=CONTENT_TYPE_LATEST)

    for_any_model = app.openapi()
    if settings.token is not None:
        _describe_token(for_any_model)

    def describe() -> Schema:
        schema = copy.deepcopy(for_any_model)
        schema["paths"][_SCORE]["post"] |= service.score_route()
        return schema

    app.openapi = describe  # type: ignore[method-assign]
    return _Guard(app, score, settings)


def _describe_token(schema: Schema) -> None:
    bearer = {"token": {"type": "http", "scheme": "bearer"}}
    schema.setdefault("components", {})["securitySchemes"] = bearer
    for path, operations in schema["paths"].items():
        for operation in operations.values():
            operation["security"] = [] if path in _PROBES else [{"token": []}]
