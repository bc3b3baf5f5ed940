"""Work that goes on with no client."""

import json
import time
from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from typer.testing import CliRunner

import fartensor as ft
from fartensor._cli import application
from fartensor_protos.limits import MAX_USER_JOBS
from tests.support.forking import ForkedServer
from tests.support.rest import strict
from tests.support.servers import eventually
from tests.support.team import Team

ENDLESS = 1 << 60

# It saves a checkpoint after its first step, and then only waits.
STALLING = """
import time
from fartensor_protos import limits
from fartensor_server.engine.saved.iteration import Iteration
limits.CHECKPOINT_SECONDS, save = 0, Iteration._checkpoint
def stalling(self, record, state):
    save(self, record, state)
    record.job.done += 1000
    time.sleep(600)
Iteration._checkpoint = stalling
"""


@pytest.fixture(scope="module")
def server():
    with ForkedServer() as started:
        yield started
        assert "Traceback" not in started.log()


def walk(generator, scale):
    def step(state):
        state["x"] += scale * generator.random(5)
        return {"x": state["x"], "swap": (state["swap"][1], state["swap"][0] + 1)}

    return step


def start(xp):
    return {"x": xp.zeros(5), "swap": (xp.asarray(0), xp.asarray(100))}


def walked(repeat):
    state, step = start(np), walk(np.random.default_rng(1), np.arange(5))
    for _ in range(repeat):
        state = step(state)
    return state


def submit_walk(session, repeat):
    step = walk(ft.random.default_rng(1), ft.arange(5))
    return session.submit(step, start(ft), repeat=repeat, name="walk")


def check_walk(found, repeat):
    assert_array_equal(found["x"].numpy(), walked(repeat)["x"])
    assert tuple(map(int, found["swap"])) == walked(repeat)["swap"]


@pytest.mark.parametrize("repeat", [0, 1, 101])
def test_the_result_is_that_of_the_loop_in_numpy(session, repeat):
    job = submit_walk(session, repeat)
    check_walk(job.result(), repeat)
    assert (job.status, job.progress) == ("done", 1)
    assert list(session.store.load("walk")) == ["walk.swap.0", "walk.swap.1", "walk.x"]


def test_it_goes_on_from_its_checkpoint_after_a_kill(tmp_path):
    with ForkedServer("--data-dir", str(tmp_path), patch=STALLING) as server:
        with server.connect() as session:
            submit_walk(session, 300)
        eventually(lambda: strict(server.http.get("/v1/jobs/walk"))["done"] > 1000)
        server.process.kill()
    with ForkedServer("--data-dir", str(tmp_path)) as server:
        eventually(lambda: server.http.get("/v1/tensors/walk.x").is_success)
        assert "resuming job 'walk' of owner at 1" in server.log()
        check_walk(server.connect().jobs["walk"].result(), 300)


@pytest.mark.long
def test_a_stop_of_the_server_does_not_end_it(tmp_path):
    with ForkedServer("--data-dir", str(tmp_path)) as server:
        server.connect().submit(lambda x: x + 1, 0, repeat=ENDLESS, name="j")
    with ForkedServer("--data-dir", str(tmp_path)) as server:
        assert server.connect().jobs["j"].status == "running"


def test_every_door_shows_and_cancels_it(server, session):
    held = server.memory_used()
    job = session.submit(lambda x: x + 1, ft.zeros(1 << 16), repeat=ENDLESS, name="long")
    eventually(lambda: job.progress > 0)
    with pytest.raises(TimeoutError):
        job.result(timeout=0)
    with pytest.raises(ft.ArgumentError, match="is running"):
        session.submit(abs, 1, repeat=1, name="long")
    with pytest.raises(ft.ArgumentError, match="is running"):
        del session.jobs["long"]
    words = ["jobs", "--url", server.url, "--token", server.token, "--json", "--cancel", "long"]
    shown = json.loads(CliRunner().invoke(application(), words).stdout)
    eventually(lambda: job.status == "cancelled")
    assert [x["name"] for x in shown["jobs"]] == list(session.jobs)
    assert strict(server.http.get("/v1/jobs/long"))["status"] == "cancelled"
    with pytest.raises(ft.CancelledError):
        job.result()
    del session.jobs["long"]
    session.sync()
    assert "long" not in session.jobs
    assert "long" not in session.store
    assert server.memory_used() == held


def test_a_step_that_cannot_be_repeated_is_refused_at_the_call(session):
    for step, reason in [
        (lambda x: x / float(x.sum()), "reads a value"),
        (lambda x: x[1:], r"takes 'bad' as float64 \(3,\) on cpu, but returns float64 \(2,\)"),
        (lambda x: (x, x), "but returns"),
        (lambda x: x + ft.random.default_rng().random(3), "the same numbers"),
    ]:
        with pytest.raises(ft.Error, match=reason):
            session.submit(step, ft.ones(3), repeat=5, name="bad")
    assert "bad" not in session.jobs


def test_the_global_generator_goes_on_from_step_to_step(session):
    ft.random.seed(3)
    ft.random.rand(2)
    job = session.submit(lambda x: x + ft.random.rand(2), ft.zeros(2), repeat=3, name="noise")
    assert_array_equal(job.result().numpy(), np.random.RandomState(3).rand(4, 2)[1:].sum(0))


@pytest.mark.parametrize(
    "make", [ft.random.default_rng, ft.random.RandomState, lambda _: ft.random]
)
def test_jobs_and_their_session_share_no_random_numbers(session, make):
    generator = make(0)
    drawn = generator.random(1).tolist()
    for name in "ab":
        job = session.submit(
            lambda t: ft.concat([t[1:], generator.random(1)]), ft.zeros(4), repeat=4, name=name
        )
        drawn += job.result().tolist()
    assert len({*drawn, *generator.random(4).tolist()}) == 13


def test_a_named_tuple_keeps_its_names(session):
    Body = namedtuple("Body", "place speed")
    job = session.submit(lambda x: Body(x.place + x.speed, x.speed), Body(0, 2), repeat=3, name="n")
    assert job.result().place == 6


def test_a_lack_of_memory_does_not_cost_it_its_checkpoint(tmp_path):
    with ForkedServer("--data-dir", str(tmp_path), patch=STALLING) as server:
        with server.connect() as session:
            session.submit(lambda x: x + 1, ft.zeros(1 << 20), repeat=5, name="big")
        eventually(lambda: strict(server.http.get("/v1/jobs/big"))["done"] > 1000)
        server.process.kill()
    with ForkedServer("--data-dir", str(tmp_path), "--memory", "12MiB") as server:
        eventually(lambda: "has stopped" in server.log())
        with pytest.raises(ft.UnavailableError, match="goes on when the server is restarted: "):
            server.connect().jobs["big"].result()
    with ForkedServer("--data-dir", str(tmp_path)) as server:
        assert server.connect().jobs["big"].result().mean() == 5


def test_a_failure_says_at_which_step(session):
    table = ft.arange(1, 8)
    job = session.submit(lambda i: ft.take(table, i), np.array([0]), repeat=100, name="fails")
    with pytest.raises(IndexError, match="after 7 steps"):
        job.result()
    assert job.status == "failed"


def test_jobs_are_their_users_own_and_end_with_the_token(tmp_path):
    with Team(tmp_path, ann=[], eve=["--scope", "read"]) as team:
        ann, eve, root = map(team.session_of, ("ann", "eve", "root"))
        for name in range(MAX_USER_JOBS):
            ann.submit(lambda x: x + 1, np.zeros(1000), repeat=ENDLESS, name=str(name))
        with pytest.raises(ft.LimitError, match="running at once"):
            ann.submit(abs, 1, repeat=1, name="more")
        with pytest.raises(ft.AuthError, match="read-only"):
            eve.submit(abs, 1, repeat=1, name="more")
        assert list(eve.jobs) == list(root.jobs) == []

        def ops_of_ann():
            lines = team.http.get("/metrics").text.splitlines()
            return [x for x in lines if x.startswith('fartensor_ops_total{user="ann"}')]

        def has_stopped():
            before = ops_of_ann()
            time.sleep(0.5)
            return before and ops_of_ann() == before

        team.revoke("ann")
        eventually(has_stopped)
        eventually(lambda: team.log().count("has been revoked") > MAX_USER_JOBS - 1)
