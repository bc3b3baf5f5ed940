"""The probes, and what the server is doing."""

from fastapi import APIRouter, Request

from fartensor_protos.errors import UnavailableError
from fartensor_server.rest import models, openapi
from fartensor_server.rest.exchange import Caller
from fartensor_server.status import device_status, status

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
    if not request.app.state.sessions.accepting:
        raise UnavailableError("the server is shutting down")
    return await health(request)


@router.get("/v1/devices", responses=openapi.ANY_ROUTE)
async def list_devices(exchange: Caller) -> models.DeviceList:
    """The devices and their memory, in bytes. The first is the default."""
    devices = {"devices": device_status(exchange.sessions)}
    return models.DeviceList.model_validate(devices, from_attributes=True)


@router.get("/v1/status", responses=openapi.ANY_ROUTE)
def server_status(exchange: Caller) -> models.Status:
    """The devices, the sessions and the size of the store."""
    now = status(exchange.sessions, exchange.user)
    return models.Status.model_validate(now, from_attributes=True)
