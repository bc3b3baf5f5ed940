"""The probes, and what the server is doing."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Path, Request

from fartensor_protos.errors import UnavailableError
from fartensor_protos.messages import plain
from fartensor_server.doors.rest import models, openapi
from fartensor_server.doors.rest.exchange import Caller
from fartensor_server.sessions.status import device_status, status

router = APIRouter(tags=["server"], responses=openapi.refusals(403))


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz", responses=openapi.refusals(503))
async def health(request: Request) -> models.Health:
    """The process is alive, and so are its devices. If not, restart it."""
    if fault := request.app.state.sessions.devices.fault:
        raise UnavailableError(fault)
    return models.Health(status="ok")


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz", responses=openapi.refusals(503))
async def readiness(request: Request) -> models.Health:
    """The server takes new work."""
    request.app.state.sessions.draining.check()
    return await health(request)


@router.get("/v1/devices", responses=openapi.ANY_ROUTE)
async def list_devices(exchange: Caller) -> models.DeviceList:
    """The devices and their memory, in bytes. The first is the default."""
    devices = {"devices": device_status(exchange.sessions)}
    return models.DeviceList.model_validate(devices, from_attributes=True)


@router.get("/v1/status", responses=openapi.ANY_ROUTE)
def server_status(exchange: Caller) -> models.Status:
    """The devices, and what the caller holds. An admin sees what everyone does."""
    return models.Status.model_validate(plain(status(exchange.sessions, exchange.user)))


@router.delete(
    "/v1/sessions/{number}",
    status_code=HTTPStatus.NO_CONTENT,
    responses=openapi.ANY_ROUTE | openapi.refusals(404),
)
def end_session(exchange: Caller, number: Annotated[int, Path(examples=[1])]) -> None:
    """End a session or a request of `/v1/status`, and free its tensors."""
    exchange.sessions.end(number, exchange.user)
