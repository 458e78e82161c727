"""A sandboxed program does its work, and its failure tells the operator of the sandbox."""

import pytest
from apps import App, seen
from programs import failure, output, sh


@pytest.mark.local_workers
def test_a_sandboxed_program_reads_only_what_its_keys_allow(serve, tmp_path):
    (tmp_path / "font").write_text("serif")
    config = App(tmp_path).declare({"greet": {}}).config(sandbox=True)
    config["handlers"] = {"default": sh('cat "$(cat)"', sandbox=True)}
    server = serve(config)
    assert seen(server.submit("greet"))["handler"] == "greet"
    path = bytes(tmp_path / "font")
    task = server.submit(payload=path)
    assert failure(task) == ("EXIT_CODE", 1) and b"Permission denied" in task.log
    assert "sandboxed" in task.failure.message and "sandbox.read" in task.failure.message
    config["handlers"]["default"]["sandbox"] = {"read": [str(tmp_path)]}
    server.reload(config)
    assert output(server.submit(payload=path)) == b"serif"
