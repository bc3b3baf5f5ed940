"""How soon work that would go on for minutes stops, and its memory comes back."""

import json
import socket
import tempfile
import time
from pathlib import Path

import fartensor as ft
from benchmarks.measure import Row, ms
from tests.support.endless import ENDLESS, STEPS
from tests.support.servers import eventually
from tests.support.team import Team, noticed

MISTAKES = ENDLESS | {
    "a product of floats": lambda: (x := ft.ones((10_000, 10_000), "float32")) @ (x + 1),
    "a tall Gram matrix": lambda: (x := ft.ones((5_000_000, 22), "int64")).T @ x,
    "a stack of inverses": lambda: ft.linalg.inv(ft.broadcast_to(ft.eye(400), (400, 400, 400))),
}
_HEAD_START = 0.7


def _listed(server):
    return server.http.get("/v1/status").json()["sessions"]


def _cancel(server, user, session):
    session.cancel()
    session.stats()
    seen = time.perf_counter()
    session.close()
    return seen


WAYS = {
    "a cancel": _cancel,
    "closing the session": lambda server, user, session: session.close(),
    "an admin's ending it": lambda server, user, session: [
        server.http.delete(f"/v1/sessions/{x['number']}") for x in _listed(server)
    ],
    "revoking its token": lambda server, user, session: server.revoke(user),
}


def _new_user(server):
    server.add(name := f"user{len(server.tokens)}")
    noticed()
    return name


def _seconds_to_stop(server, stop):
    time.sleep(_HEAD_START)
    assert _listed(server), "it was not listed"
    began = time.perf_counter()
    seen = stop()
    eventually(lambda: not (_listed(server) or server.memory_used()), 120)
    return (seen if isinstance(seen, float) else time.perf_counter()) - began


def _of_session(server, way, mistake):
    session = server.session_of(user := _new_user(server))
    result = mistake()  # noqa: F841
    return _seconds_to_stop(server, lambda: way(server, user, session))


def _of_request(server, is_revoked):
    user, body = _new_user(server), json.dumps({"steps": STEPS})
    head = ["POST /v1/run HTTP/1.1", "Host: x", f"Authorization: Bearer {server.tokens[user]}"]
    with socket.create_connection(("127.0.0.1", server.http.base_url.port)) as connection:
        connection.sendall("\r\n".join([*head, f"Content-Length: {len(body)}", "", body]).encode())
        return _seconds_to_stop(
            server, lambda: server.revoke(user) if is_revoked else connection.close()
        )


def _row(work, times):
    worst = max(times, key=times.get)
    return Row(work, f"{ms(times[worst])} at most", "", f"worst: {worst}", "1 s", times[worst] <= 1)


def stops():
    with tempfile.TemporaryDirectory() as folder, Team(Path(folder)) as server:
        for how, way in WAYS.items():
            # The kernels are the same for each way, so only the first tries them all.
            names = list(MISTAKES)[:: 1 if way is _cancel else 4]
            times = {name: _of_session(server, way, MISTAKES[name]) for name in names}
            yield _row(f"Stopping {len(times)} endless ops by {how}", times)
        ends = {"its caller has gone": False, "its token is revoked": True}
        yield _row("Stopping a `/v1/run`", {k: _of_request(server, x) for k, x in ends.items()})
