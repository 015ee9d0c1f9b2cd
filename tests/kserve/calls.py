"""Requests of the protocol, written by hand."""

import json

PREFIX = "/driftline-test-"
INFER = "/v2/models/toy/infer"
LENGTH = "Inference-Header-Content-Length"


def address(server):
    return server.http.base_url.netloc.decode()


def tensor(**changes):
    return {"name": "values.x", "datatype": "FP32", "shape": [2], "data": [1, 2.5]} | changes


def header(*inputs, settings=None, parameters=None, **more):
    parameters = {"settings": json.dumps({"factor": 2} | (settings or {}), default=str)} | (parameters or {})
    return {"inputs": list(inputs or [tensor()]), "parameters": parameters, **more}


def binary(values, **more):
    """The options of a request with one binary tensor of float32."""
    given = tensor(shape=[len(values)], data=None, parameters={"binary_data_size": values.nbytes})
    text = json.dumps(header(given, **more)).encode()
    return {"content": text + values.tobytes(), "headers": {LENGTH: str(len(text))}}


def error_of(response, status=400):
    assert response.status_code == status, response.text
    assert list(response.json()) == ["error"]
    return response.json()["error"]
