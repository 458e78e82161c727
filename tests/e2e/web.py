"""Calling the HTTP API."""

import base64
import contextlib
import http.client
import json
import socket

from harness import PATIENCE

HTTP = ["--http-listen", "127.0.0.1:0"]
CONNECT = "/threadmill.v1.ExecutorService/"


def start(server, method, path, body=None, **headers):
    """Sends a request. An underscore in a header's name stands for a hyphen."""
    connection = http.client.HTTPConnection(server.http_address, timeout=PATIENCE)
    connection.request(method, path, body,
                       {name.replace("_", "-"): value for name, value in headers.items()})
    return connection


def ask(server, *arguments, **headers):
    """The response, with its `body` read."""
    with contextlib.closing(start(server, *arguments, **headers)) as connection:
        response = connection.getresponse()
        response.body = response.read()
    return response


def problem(response):
    assert response.headers["Content-Type"] == "application/problem+json"
    found = json.loads(response.body)
    assert found["status"] == response.status and found["detail"]
    return response.status, found["reason"]


def events(response):
    """Yields each event's name, id and data, with `data` in that decoded."""
    fields = {}
    for line in iter(response.readline, b""):
        name, _, value = line.decode().rstrip("\n").partition(": ")
        fields[name] = value
        if line == b"\n" and "event" in fields:
            data = json.loads(fields["data"])
            yield fields["event"], fields.get("id"), (
                base64.b64decode(data["data"]) if "data" in data else data)
            fields = {}


def connect(server):
    host, _, port = server.http_address.rpartition(":")
    return socket.create_connection((host.strip("[]"), int(port)), PATIENCE)


def exchange(server, request):
    """Sends those very bytes, and returns all that comes until the server closes."""
    with connect(server) as client:
        client.sendall(request)
        return client.makefile("rb").read()
