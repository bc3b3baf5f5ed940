"""The OpenAPI document, held against the server by Schemathesis."""

import shutil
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
                for name in ("a", "example"):
                    strict(http.put(f"/v1/tensors/{name}", json=[[1.0, 2.0]]))
                strict(http.post("/v1/lists/l/from_tensor", json={"tensor": "a"}))
                given = {x["name"]: x.get("example") for x in operation.get("parameters", ())}
                answer = http.request(method, path.format(**given), json=example["value"])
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


def test_operands_have_types_and_no_field_is_made_to_look_required(http):
    schemas = strict(http.get("/openapi.json"))["components"]["schemas"]
    for body in ("OpCall", "Step"):
        fields = schemas[body]["properties"]
        operands = fields["args"]["items"], fields["kwargs"]["additionalProperties"]
        assert operands == ({"$ref": "#/components/schemas/Argument"},) * 2
    assert schemas["StoredTensor"]["required"] == ["tensor"]
    assert not [
        x for s in schemas.values() for x in s.get("properties", {}).values() if "default" in x
    ]


README_IN_TYPESCRIPT = """
import createClient from "openapi-fetch";
import type { paths } from "./schema.js";

const api = createClient<paths>({ baseUrl: "URL", headers: { Authorization: "Bearer TOKEN" } });
const params = { path: { name: "x" } };
await api.PUT("/v1/tensors/{name}", { params, body: [[1, 2], [3, 4]] });
const mean = await api.POST("/v1/ops/{op}", {
  params: { path: { op: "mean" }, query: { data: true } },
  body: { args: [{ tensor: "x" }] },
});
const table = await api.GET("/v1/tensors/{name}/data", {
  params: { ...params, query: { format: "csv" } },
  parseAs: "text",
});
console.log(JSON.stringify([mean.data && "data" in mean.data && mean.data.data, table.data]));

export function mistakes() {
  // @ts-expect-error: a misspelt reference
  api.POST("/v1/run", { body: { steps: [{ op: "mean", args: [{ tensr: "x" }] }] } });
  // @ts-expect-error: a name that is no string
  api.POST("/v1/run", { body: { steps: [{ op: "mean", args: [{ tensor: 1 }] }] } });
}
"""


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("npm"), reason="there is no npm")
def test_a_generated_typescript_client_compiles_and_runs_the_readmes_requests(
    http, server, tmp_path
):
    def run(*command):
        env = clean_environment(no_proxy="127.0.0.1")
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "openapi.json").write_bytes(http.get("/openapi.json").content)
    program = README_IN_TYPESCRIPT.replace("URL", server.http_url).replace("TOKEN", server.token)
    (tmp_path / "readme.ts").write_text(program)
    run("npm", "install", "--no-audit", "openapi-typescript@7", "openapi-fetch@0", "typescript@5")
    run("npx", "openapi-typescript", "openapi.json", "--output", "schema.ts")
    run("npx", "tsc", "--strict", "--module", "nodenext", "--target", "es2022", "readme.ts")
    assert run("node", "readme.js") == '[2.5,"1,2\\n3,4\\n"]\n'
