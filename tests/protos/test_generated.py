"""The committed code is what `service.proto` generates. If not, run `make protos`."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2

from fartensor_protos import rpc
from fartensor_protos.v1 import service_pb2

ROOT = Path(__file__).parents[2] / "protos"
PROTO = "fartensor_protos/v1/service.proto"


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    out = tmp_path_factory.mktemp("generated")
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I."]
    subprocess.run(
        [*protoc, f"--python_out={out}", f"--pyi_out={out}", PROTO], cwd=ROOT, check=True
    )
    return out


# The text differs between releases of the generator, so these compare what it says.


def descriptor(root):
    tree = ast.parse((root / PROTO.replace(".proto", "_pb2.py")).read_text())
    constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return descriptor_pb2.FileDescriptorProto.FromString(
        max((value for value in constants if isinstance(value, bytes)), key=len)
    )


def declarations(root):
    tree = ast.parse((root / PROTO.replace(".proto", "_pb2.pyi")).read_text())
    return [
        (node.name, [ast.unparse(line) for line in node.body if isinstance(line, ast.AnnAssign)])
        for node in ast.walk(tree)
        if isinstance(node, ast.ClassDef)
    ]


def test_the_module_is_current(fresh):
    assert descriptor(ROOT) == descriptor(fresh)


def test_the_stub_is_current(fresh):
    assert declarations(ROOT) == declarations(fresh)


def test_the_service_name_is_the_protos():
    assert service_pb2.DESCRIPTOR.services_by_name["Tensors"].full_name == rpc.SERVICE
