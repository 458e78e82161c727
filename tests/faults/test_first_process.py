"""The server as a container's first process, as the image runs it."""

import os
import signal

import pytest
from harness import PATIENCE
from programs import children, only, output, sh, status

CONTAINER = ["unshare", "--map-current-user", "--pid", "--fork", "--kill-child", "--mount-proc"]


@pytest.mark.parametrize("detach", ["", "setsid"])
def test_it_reaps_orphans_and_obeys_sigterm(serve, detach):
    server = serve(only(sh(f"{detach} sleep 600 >&- 2>&- & echo $PPID")), launcher=CONTAINER)
    assert output(server.submit()) == b"1\n"
    [first] = children(server)
    assert not [pid for pid in os.listdir("/proc") if pid.isdigit() and status(pid)[1] == first]
    os.kill(first, signal.SIGTERM)
    assert server.process.wait(PATIENCE) == 0
