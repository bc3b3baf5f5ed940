"""The OpenAPI document, held against the server by Schemathesis."""

import subprocess
import sys

import pytest

from tests.support.forking import ForkedServer
from tests.support.rest import strict
from tests.support.servers import clean_environment

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance,ignored_auth"
)


def test_every_example_of_a_body_is_accepted(http):
    examples = 0
    for path, methods in strict(http.get("/openapi.json"))["paths"].items():
        for method, operation in methods.items():
            content = operation.get("requestBody", {}).get("content", {})
            for example in content.get("application/json", {}).get("examples", {}).values():
                strict(http.put("/v1/tensors/a", json=[[1.0, 2.0]]))
                strict(http.post("/v1/lists/a/from_tensor", json={"tensor": "a"}))
                answer = http.request(
                    method, path.format(name="a", op="add", index=0), json=example["value"]
                )
                assert answer.is_success, answer.text
                examples += 1
    assert examples >= 20


def test_schemathesis_finds_no_fault_or_mismatch(tmp_path):
    pytest.importorskip("schemathesis")
    with ForkedServer("--memory", "64MiB") as server:
        done = subprocess.run(
            [
                *(sys.executable, "-c", "from schemathesis.cli import schemathesis as s; s()"),
                *("run", f"{server.http_url}/openapi.json", "--checks", CHECKS),
                *("--header", f"Authorization: Bearer {server.token}"),
                *("--phases", "examples,fuzzing", "--max-examples", "15", "--seed", "0"),
            ],
            cwd=tmp_path,
            env=clean_environment(no_proxy="127.0.0.1"),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr
        assert "Traceback" not in server.log()
