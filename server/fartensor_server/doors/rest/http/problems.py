"""Errors as RFC 9457 problem documents."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.routing import BaseRoute, Match

from fartensor_protos import errors
from fartensor_server import metrics

MEDIA_TYPE = "application/problem+json"

_STATUS: dict[type[errors.Error], HTTPStatus] = {
    errors.AuthError: HTTPStatus.FORBIDDEN,
    errors.NotFoundError: HTTPStatus.NOT_FOUND,
    errors.DamagedError: HTTPStatus.CONFLICT,
    errors.SessionLostError: HTTPStatus.CONFLICT,
    errors.OutOfMemoryError: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    errors.InternalError: HTTPStatus.INTERNAL_SERVER_ERROR,
    errors.UnavailableError: HTTPStatus.SERVICE_UNAVAILABLE,
    errors.DiskError: HTTPStatus.INSUFFICIENT_STORAGE,
}


def with_status(status: HTTPStatus, error: errors.Error) -> errors.Error:
    """The error, to be answered with another status than the usual one of its class."""
    vars(error)["status"] = status
    return error


def problem(error: errors.Error) -> JSONResponse:
    kind = type(error)
    status = vars(error).get("status") or _STATUS.get(kind, HTTPStatus.UNPROCESSABLE_ENTITY)
    metrics.ERRORS.labels(kind.__name__).inc()
    body = {
        "type": f"urn:fartensor:error:{kind.__name__}",
        "title": kind.__name__,
        "status": int(status),
        "detail": str(error).encode(errors="replace").decode(),
    }
    headers = {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else None
    return JSONResponse(body, status, headers, MEDIA_TYPE)


def invalid(faults: Sequence[Mapping[str, Any]]) -> errors.Error:
    """The first of pydantic's complaints, as an error that names the field."""
    fault = faults[0]
    path = "".join(f"[{x}]" if isinstance(x, int) else f".{str(x)[:80]}" for x in fault["loc"])
    where = path.lstrip(".").replace("query.", "the query parameter ", 1) or "the body"
    if fault["type"] == "extra_forbidden":
        return errors.ArgumentError(f"{where} is unknown; /docs lists the known ones")
    if fault["type"] in ("model_type", "dict_type"):
        return errors.ArgumentError(f"{where} must be a JSON object; /docs has examples")
    kind = errors.LimitError if fault["type"] == "too_long" else errors.ArgumentError
    return kind(f"{where}: {fault['msg']}")


def install(app: FastAPI, routes: Sequence[BaseRoute]) -> None:
    @app.exception_handler(errors.Error)
    async def refused(request: Request, error: errors.Error) -> JSONResponse:
        return problem(error)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> JSONResponse:
        return problem(invalid(error.errors()))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> JSONResponse:
        status = HTTPStatus(error.status_code)
        kind = errors.NotFoundError if status == HTTPStatus.NOT_FOUND else errors.ProtocolError
        detail = f"{request.method} {errors.quote(request.scope['path'])}: {error.detail}"
        response = problem(with_status(status, kind(detail)))
        response.headers.update(error.headers or {})
        if status == HTTPStatus.METHOD_NOT_ALLOWED:  # Starlette names only the first route's.
            near = [x for x in routes if x.matches(request.scope)[0] is Match.PARTIAL]
            if allowed := {method for x in near for method in getattr(x, "methods", ())}:
                response.headers["Allow"] = ", ".join(sorted(allowed))
        return response

    @app.exception_handler(Exception)
    async def faulted(request: Request, error: Exception) -> JSONResponse:
        return problem(errors.InternalError("a fault in the server; its log has the details"))
