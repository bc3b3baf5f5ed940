"""The HTTP application."""

from collections import defaultdict
from collections.abc import Sequence

from anyio import CapacityLimiter
from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline

from fartensor_protos.limits import MAX_REQUESTS_AT_WORK
from fartensor_protos.version import VERSION
from fartensor_server.doors.rest import openapi
from fartensor_server.doors.rest.http import problems
from fartensor_server.doors.rest.http.middleware import Lingering, LocalOnly, Metered
from fartensor_server.doors.rest.jobs.named_lists import NamedLists
from fartensor_server.doors.rest.routes import (
    files,
    functions,
    jobs,
    lists,
    metrics,
    ops,
    page,
    server,
    tensors,
)
from fartensor_server.sessions.registry import Sessions

_DESCRIPTION = """
Tensors that live on this server, by name. They are the ones that a Python session's `store` has.

Put one, run ops on it, and read the result. Send the token as `Authorization: Bearer TOKEN`.
"""
_EXPOSED = ["Content-Disposition", "ETag", "Fartensor-Dtype", "Fartensor-Shape", "Location"]


def create_app(sessions: Sessions, named_lists: NamedLists, origins: Sequence[str] = ()) -> FastAPI:
    app = FastAPIOffline(
        title="fartensor",
        version=VERSION,
        description=_DESCRIPTION,
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        redirect_slashes=False,
    )
    app.state.sessions = sessions
    app.state.lists = named_lists
    # For each user, and apart for requests with a body, so that slow uploads hold up no others.
    app.state.threads = defaultdict(lambda: CapacityLimiter(MAX_REQUESTS_AT_WORK))
    modules = tensors, ops, functions, jobs, files, lists, server, metrics, page
    routers = [module.router for module in modules]
    for router in routers:
        app.include_router(router)
    problems.install(app, [route for router in routers for route in router.routes])
    openapi.complete(app)
    if sessions.users.open_to_all:
        app.add_middleware(LocalOnly, origins=origins)
    if origins:  # No cookie is used, so a page needs a token as any other caller does.
        app.add_middleware(CORSMiddleware, origins, ["*"], ["*"], expose_headers=_EXPOSED)
    app.add_middleware(Metered)
    app.add_middleware(Lingering)
    return app
