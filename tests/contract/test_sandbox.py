"""A sandboxed program does its work, and its failure tells the operator of the sandbox."""

import pytest
from apps import App, seen
from clients import auth, callers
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


def test_a_named_client_cannot_make_a_command_read_the_admins_token(serve, tmp_path):
    config = {"auth": auth(tmp_path, acme={}), "handlers": {"default": sh('cat "$(cat)"')}}
    acme, admin = callers(serve(config), "acme", "admin")
    task = acme.submit(payload=bytes(tmp_path / "admin"), request_id="kept")
    assert failure(task)[0] == "EXIT_CODE" and "sandbox" not in task.failure.message
    assert "sandboxed" in admin.get(task).failure.message
    assert b"Permission denied" in admin.get(task).log
