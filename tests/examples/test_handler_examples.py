"""The examples of handlers, with the real tools that they name."""

import json
import re
import struct
import subprocess
import sys

import pytest
from harness import ROOT, eventually, refused, run, state
from programs import children, count, failure, output
from threadmill.v1 import executor_pb2 as pb

PHOTO = b"P6 400 200 255\n" + bytes([200, 30, 90]) * 400 * 200


def png_size(image):
    assert image.startswith(b"\x89PNG")
    return struct.unpack(">II", image[16:24])


@pytest.mark.parametrize("language", ["python", "node", "go", "java"])
def test_a_worker_in_each_language_serves_and_exits_at_end_of_file(example, language):
    server = example(f"workers/{language}", lambda config: config + "    kill_grace: 1h\n")
    for payload in [b"hello\n", b"", "\u20ac".encode(), b"large " * 500_000]:
        assert output(server.submit(payload=payload)) == payload.upper()
    assert count(server, "threadmill_worker_starts_total") == 1


def test_thumbnails_have_the_width_that_was_asked_for(example):
    server = example("images")
    assert png_size(output(server.submit("thumbnail", PHOTO))) == (128, 64)
    assert png_size(output(server.submit("thumbnail", PHOTO, params={"width": "50"}))) == (50, 25)
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "width"):
        server.submit("thumbnail", PHOTO, params={"width": "50 -write x"})
    task = server.submit("thumbnail", b"not an image")
    assert failure(task) == ("EXIT_CODE", 1) and b"no decode delegate" in task.log


def test_a_file_is_converted_to_each_format(example):
    server = example("images")
    for name, magic in [("jpg", b"\xff\xd8"), ("gif", b"GIF"), ("tiff", b"II*"), ("webp", b"RIFF")]:
        image = output(server.submit("convert", PHOTO, params={"format": name}))
        assert image.startswith(magic)
        assert png_size(output(server.submit("convert", image, params={"format": "png"}))) == (
            400, 200)


def test_a_slow_model_grows_under_a_burst_and_shrinks_after_it(example):
    server = example("slow_start")
    assert json.loads(output(server.submit(payload=b"good great bad")))["score"] == 2
    assert len(children(server)) == 1
    pids = set()

    def burst():
        request = pb.SubmitStreamRequest(items=[{"payload": b"good", "wait": True}] * 500)
        for response in server.stub.SubmitStream(iter([request])):
            pids.update(json.loads(output(result.task))["pid"] for result in response.results)
        return len(pids) == 4

    eventually(burst)
    assert children(server) == pids
    eventually(lambda: len(children(server)) == server.stats().pool_size == 1)
    assert json.loads(output(server.submit()))["pid"] in pids


def test_the_fragile_backend_outlives_a_flood_of_calls_that_time_out(example):
    program = ROOT / "examples" / "fragile_backend" / "fragile.py"
    with subprocess.Popen([sys.executable, program, "0"], stdout=subprocess.PIPE) as backend:
        try:
            url = backend.stdout.readline().decode().strip()
            server = example("fragile_backend",
                             lambda config: config.replace("http://127.0.0.1:8080/", url))
            tasks = [server.submit(payload=b"1", timeout={"nanos": 10_000_000}, wait=False)
                     for _ in range(16)]
            assert {state(server.result(task)) for task in tasks} == {"TIMED_OUT"}
            assert output(server.submit(payload=b"0")) == b"8"
        finally:
            backend.kill()


@pytest.mark.parametrize("page", ["handlers.md", "configuration.md"])
def test_the_manuals_configurations_are_valid(tmp_path, monkeypatch, page):
    monkeypatch.setenv("RENDER_TOKEN", "token")
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        (tmp_path / "t.yaml").write_text(block)
        result = run("check", tmp_path / "t.yaml")
        assert (result.returncode, result.stderr) == (0, b""), block
