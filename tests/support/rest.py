"""Reading the answers of the HTTP door."""

import io
import json

import numpy as np


def npy_bytes(array, version=None):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, np.asanyarray(array), version)
    return buffer.getvalue()


def strict(response, status=200):
    """The JSON of an answer that has this status, and nothing that JSON does not allow."""
    assert response.status_code == status, response.text

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(response.content, parse_constant=refuse)


def stored(http, name, **query):
    """A stored tensor's values, by way of raw bytes."""
    response = http.get(f"/v1/tensors/{name}/data", params={"format": "raw", **query})
    assert response.status_code == 200, response.text
    shape = [int(n) for n in response.headers["fartensor-shape"].split(",") if n]
    return np.frombuffer(response.content, response.headers["fartensor-dtype"]).reshape(shape)


def refusal(response):
    """A problem document, as one line."""
    problem = strict(response, response.status_code)
    assert response.headers["content-type"] == "application/problem+json", problem
    assert problem["status"] == response.status_code
    return f"{problem['status']} {problem['title']}: {problem['detail']}"
