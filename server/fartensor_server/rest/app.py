"""The HTTP routes. Every error is an RFC 9457 problem document."""

from http import HTTPStatus
from typing import Annotated

from fastapi import Depends, FastAPI, Request
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from fartensor_protos import errors
from fartensor_protos.version import VERSION
from fartensor_server.auth import Authenticator
from fartensor_server.sessions import Sessions

_STATUS: dict[type[errors.Error], HTTPStatus] = {
    errors.AuthError: HTTPStatus.UNAUTHORIZED,
    errors.UnavailableError: HTTPStatus.SERVICE_UNAVAILABLE,
}


class Health(BaseModel):
    status: str


class DeviceStatus(BaseModel):
    name: str
    description: str
    memory_total: int
    memory_limit: int
    memory_used: int


class DeviceList(BaseModel):
    devices: list[DeviceStatus]


def create_app(sessions: Sessions, authenticator: Authenticator) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(title="fartensor", version=VERSION, docs_url=None, redoc_url=None)

    async def user(
        given: Annotated[
            HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))
        ],
    ) -> str:
        return authenticator.user(f"Bearer {given.credentials}" if given else None)

    @app.head("/healthz", include_in_schema=False)
    @app.get("/healthz")
    async def healthz() -> Health:
        """The process is alive, and so are its devices. If not, restart it."""
        if fault := sessions.devices.fault:
            raise errors.UnavailableError(fault)
        return Health(status="ok")

    @app.head("/readyz", include_in_schema=False)
    @app.get("/readyz")
    async def readyz() -> Health:
        """The server takes new sessions."""
        if not sessions.accepting:
            raise errors.UnavailableError("the server is shutting down")
        return await healthz()

    @app.get("/v1/devices", dependencies=[Depends(user)])
    async def devices() -> DeviceList:
        """The devices and their memory, in bytes. The first is the default."""
        return DeviceList(
            devices=[
                DeviceStatus(
                    name=device.name,
                    description=device.backend.description,
                    memory_total=device.backend.memory,
                    memory_limit=device.limit,
                    memory_used=device.account.used,
                )
                for device in sessions.devices.present
            ]
        )

    @app.exception_handler(errors.Error)
    async def refused(request: Request, error: errors.Error) -> JSONResponse:
        status = _STATUS.get(type(error), HTTPStatus.UNPROCESSABLE_ENTITY)
        response = _problem(status, type(error), str(error))
        if status is HTTPStatus.UNAUTHORIZED:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> JSONResponse:
        missing = error.status_code == HTTPStatus.NOT_FOUND
        kind = errors.NotFoundError if missing else errors.ProtocolError
        detail = f"{request.method} {errors.quote(request.url.path)}: {error.detail}"
        response = _problem(error.status_code, kind, detail)
        response.headers.update(error.headers or {})
        return response

    return app


def _problem(status: int, kind: type[errors.Error], detail: str) -> JSONResponse:
    body = {"title": kind.__name__, "status": int(status), "detail": detail}
    return JSONResponse(body, status, media_type="application/problem+json")
