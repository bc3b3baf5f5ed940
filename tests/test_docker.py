"""What can be checked of the files in docker/ without a container engine."""

import inspect
import json
import re
import subprocess
import sys
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import typer
import yaml
from packaging.requirements import Requirement

from fartensor_protos.limits import MAX_DRAIN_SECONDS
from fartensor_server.app.cli import serve
from fartensor_server.app.serve import _SHUTDOWN_SECONDS
from tests.support.forking import ForkedServer
from tests.support.pasting import connect_info, paste_python
from tests.support.servers import Server, clean_environment

ROOT = Path(__file__).parent.parent
DOCKERFILE = (ROOT / "docker/Dockerfile").read_text()
STAGES = dict(re.findall(r"^(?=FROM \S+ AS (\S+))(.*?)(?=^FROM |\Z)", DOCKERFILE, re.M | re.S))
COMPOSE = (ROOT / "docker/compose.yaml").read_text()


def check_health(port, **variables):
    """Run the Dockerfile's HEALTHCHECK, on the file that it copies into the image."""
    python, script = json.loads(re.search(r"^HEALTHCHECK .* CMD (.*)", DOCKERFILE, re.M)[1])
    assert python == "python"
    source = re.search(rf"^COPY .* (\S+) {script}$", DOCKERFILE, re.M)[1]
    env = clean_environment(FARTENSOR_HTTP_PORT=str(port), **variables)
    return subprocess.run([sys.executable, ROOT / source], env=env, capture_output=True, text=True)


@pytest.fixture
def failing_port():
    """A port where every GET is answered with 503."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(503, explain=f"asked for {self.path}")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server.server_port
        server.shutdown()


def test_the_health_check_passes_only_while_the_server_runs():
    with Server() as server:
        port = server.http_url.rpartition(":")[2]
        assert check_health(port).returncode == 0
    stopped = check_health(port)
    assert stopped.returncode == 1
    assert f"no answer from 127.0.0.1 on port {port}" in stopped.stderr


@pytest.mark.parametrize(("flags", "scheme"), [((), "grpcs"), (("--plaintext",), "grpc")])
def test_with_the_images_variables_a_user_is_led_to_a_line_that_works(tmp_path, flags, scheme):
    """The health check and `docker exec` see the variables, and not the flags."""
    runtime = re.search(r"^ENV PATH=\S+((?: \\\n.*?)+)$", DOCKERFILE, re.M)[1]
    volume = runtime.replace("/var/lib/fartensor", str(tmp_path / "volume"))
    env = dict(re.findall(r"(\w+)=(\S+)", volume))
    (home := tmp_path / "read-only").touch()
    with ForkedServer(*flags, token=None, env=env, home=home) as server:
        assert "`fartensor connect-info`" in server.log()
        with paste_python(connect_info(home, **env)) as session:
            assert session.url.startswith(f"{scheme}://localhost:")
        assert check_health(server.http_url.rpartition(":")[2], **env).returncode == 0
        assert "Invalid HTTP" not in server.log()
    certificate = re.search(r"- certificate:/var/lib/fartensor/(\S+)", COMPOSE)[1]
    assert (tmp_path / "volume" / certificate / "cert.pem").exists() == (scheme == "grpcs")


def test_the_manifests_probes_use_tls():
    probes = re.findall(r"httpGet: .*", (ROOT / "docker/kubernetes.yaml").read_text())
    assert [probe.endswith("scheme: HTTPS}") for probe in probes] == [True] * 3


def test_the_health_check_fails_with_the_reason_that_the_server_gives(failing_port):
    result = check_health(failing_port)
    assert result.returncode == 1
    assert "asked for /healthz" in result.stderr


def test_the_health_check_ignores_a_proxy(server, failing_port):
    port = server.http_url.rpartition(":")[2]
    proxy = f"http://127.0.0.1:{failing_port}"
    assert check_health(port, http_proxy=proxy, no_proxy="").returncode == 0


@pytest.mark.parametrize(
    "name", ["Dockerfile", "healthcheck.py", "compose.yaml", "kubernetes.yaml"]
)
def test_every_variable_is_one_that_the_server_reads(name):
    app = typer.Typer(add_completion=False)
    app.command()(serve)
    known = {parameter.envvar for parameter in typer.main.get_command(app).params}
    text = (ROOT / "docker" / name).read_text().replace(STAGES["project"], "")
    used = set(re.findall(r"FARTENSOR_\w+", text))
    assert used
    assert used <= known


def test_the_build_context_holds_every_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["setuptools"]["package-dir"].values()
    admitted = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M)
    assert {package.partition("/")[0] for package in packages} <= set(admitted)


def test_the_project_is_not_built_without_its_compiled_modules():
    variable = re.search(r"^RUN (\w+)=required pip install ", STAGES["project"], re.M)[1]
    assert f'os.environ.get("{variable}")' in (ROOT / "setup.py").read_text()
    assert "!setup.py\n" in (ROOT / ".dockerignore").read_text()
    assert {"gcc", "libc6-dev", "python3-dev"} <= set(STAGES["project"].split())


@pytest.mark.parametrize("stage", ["cpu", "cuda12", "dask"])
def test_an_image_gets_the_built_project_and_no_compiler(stage):
    assert "COPY --from=project /staged/" in STAGES[stage]
    installed = set()
    while stage in STAGES:
        installed.update(*map(str.split, re.findall(r"apt-get install (.*) \\", STAGES[stage])))
        stage = STAGES[stage].split()[1]
    assert {name for name in installed if not name.startswith("--")} == {"python3", "tini"}


def test_the_cuda_image_requires_cupy_with_its_libraries():
    extra = re.search(r"python3 requirements\.py (\w+) jit >", DOCKERFILE)[1]
    command = [sys.executable, "docker/requirements.py", extra]
    listed = subprocess.check_output(command, cwd=ROOT, text=True)
    assert {"grpcio", "numpy", "cupy-cuda12x[ctk]"} <= set(re.findall(r"^[^>=<]+", listed, re.M))


def test_the_store_is_on_a_volume_wherever_the_image_runs():
    folder = re.search(r"FARTENSOR_DATA_DIR=(\S+)", DOCKERFILE)[1]
    assert f"VOLUME {folder}\n" in DOCKERFILE
    assert f"- store:{folder}\n" in (ROOT / "docker/compose.yaml").read_text()
    assert f"name: store, mountPath: {folder}}}" in (ROOT / "docker/kubernetes.yaml").read_text()


@pytest.mark.parametrize(
    ("name", "key"),
    [("compose.yaml", "stop_grace_period"), ("kubernetes.yaml", "terminationGracePeriodSeconds")],
)
def test_a_container_is_given_longer_to_stop_than_the_server_takes(name, key):
    seconds = re.search(rf"{key}: (\d+)s?$", (ROOT / "docker" / name).read_text(), re.M)[1]
    assert int(seconds) > MAX_DRAIN_SECONDS + _SHUTDOWN_SECONDS


def test_prometheus_is_pointed_at_the_servers_name_port_and_token():
    compose, scrape = ((ROOT / f"docker/{x}.yaml").read_text() for x in ("compose", "prometheus"))
    host, port = re.search(r'targets: \["(\w+):(\d+)"\]', scrape).groups()
    assert f"aliases: [{host}]\n" in compose
    assert int(port) == inspect.signature(serve).parameters["http_port"].default
    assert f"FARTENSOR_TOKEN_FILE: {re.search(r'credentials_file: (.*)', scrape)[1]}\n" in compose


def test_prometheus_checks_the_servers_certificate_and_asks_for_a_password():
    scrape = (ROOT / "docker/prometheus.yaml").read_text()
    service = COMPOSE[COMPOSE.index("\n  prometheus:") : COMPOSE.index("\n  cluster:")]
    secret = re.search(r"--web\.config\.file=/run/secrets/(\w+)", service)[1]
    assert secret in re.search(r"secrets: \[(.*)]", service)[1].split(", ")
    file = re.search(rf"  {secret}:\n    file: (.*)", COMPOSE)[1]
    assert re.search(f"basic_auth_users.* > {file}\n", (ROOT / "docs/docker.md").read_text())
    folder = re.search(r"scheme: https\n.*\n +ca_file: (.*)/cert.pem", scrape)[1]
    assert f"- certificate:{folder}:ro\n" in service


def test_the_images_install_locked_versions_of_all_that_they_need():
    source = re.search(r"PIP_CONSTRAINT=/src/(\S+)", STAGES["build"])[1]
    assert f" docker/{source} " in STAGES["build"]
    assert f"!docker/{source}\n" in (ROOT / ".dockerignore").read_text()
    _, *lines = (ROOT / "docker" / source).read_text().splitlines()
    locked = dict(line.split("==") for line in lines)
    extras = {
        x for found in re.findall(r"requirements\.py (.*) >", DOCKERFILE) for x in found.split()
    }
    command = [sys.executable, "docker/requirements.py", *extras]
    listed = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    listed += tomllib.loads((ROOT / "pyproject.toml").read_text())["build-system"]["requires"]
    needs = map(Requirement, listed)
    unmet = [x.name for x in needs if x.name not in locked or locked[x.name] not in x.specifier]
    assert unmet == [], "run `make lock`"


def test_the_network_policy_admits_the_labelled_pods_to_both_ports_of_the_server():
    objects = {
        x["kind"]: x for x in yaml.safe_load_all((ROOT / "docker/kubernetes.yaml").read_text())
    }
    pod, policy = objects["Deployment"]["spec"]["template"], objects["NetworkPolicy"]["spec"]
    assert policy["podSelector"]["matchLabels"] == pod["metadata"]["labels"]
    (rule,) = policy["ingress"]
    assert [x["port"] for x in rule["ports"]] == [
        x["name"] for x in pod["spec"]["containers"][0]["ports"]
    ]
    ((label, value),) = rule["from"][0]["podSelector"]["matchLabels"].items()
    assert f"{label}={value}" in (ROOT / "docs/docker.md").read_text()
