"""What the command line does only on a terminal."""

import re
import signal
import subprocess

import pytest
from harness import eventually, state
from pty_harness import Terminal

RESTORED = "\x1b[?7h\x1b[?25h\x1b[?1049l"


@pytest.fixture
def server(serve):
    return serve({"pools": {"default": {"core_size": 2}, "other": {}}})


@pytest.fixture
def naps(tmp_path):
    """Two tasks for the `sleep` handler that end at once, and two that do not end."""
    (tmp_path / "naps").write_text("0s\n0s\n1h\n1h\n")
    with (tmp_path / "naps").open() as file:
        yield file


def test_output_cannot_command_the_terminal(server):
    with Terminal(server, "submit", "--payload", "\x1b]0;title\x07é") as terminal:
        assert terminal.wait() == 0
        assert terminal.text() == "\\u001b]0;title\\u0007é\r\n"


def test_submit_says_that_it_is_waiting_for_the_keyboard(server):
    with Terminal(server, "submit", stdout=subprocess.PIPE) as terminal:
        terminal.expect(re.compile("then Ctrl-D"))
        terminal.press("typed\n\x04")
        assert terminal.wait() == 0
        assert terminal.process.communicate()[0] == b"typed\n"


def test_ctrl_c_cancels_a_submitted_task(server):
    with Terminal(server, "submit", "sleep", "--payload", "1h") as terminal:
        eventually(lambda: server.stats().active_count == 1)
        terminal.press("\x03")
        assert terminal.wait() == -signal.SIGINT
    eventually(lambda: state(server.call("ListTasks").tasks[0]) == "CANCELLED")


def test_map_shows_progress_and_ctrl_c_cancels(server, naps):
    with Terminal(server, "map", "sleep", stdin=naps) as terminal:
        terminal.expect(re.compile(r"█{15}░{15}  2/4  [\d.]+/s  \w+ left"))
        terminal.press("\x03")
        assert terminal.wait() == -signal.SIGINT
        terminal.expect(re.compile(r"\x1b\[Kthreadmill: 2 tasks succeeded.*\n.*interrupted"))
    eventually(lambda: [state(task) for task in server.call("ListTasks").tasks][2:]
               == ["CANCELLED"] * 2)


@pytest.mark.parametrize("columns", [8, 40])
def test_the_progress_bar_never_wraps(server, naps, columns):
    with Terminal(server, "map", "sleep", stdin=naps, columns=columns) as terminal:
        line = terminal.expect(re.compile(r"([^\r\n]*2/4.*?)\x1b\[K"))[1]
        assert len(line) < columns


def test_top_draws_sparklines_and_restores_the_terminal(server):
    with Terminal(server, "top", "--interval", "10ms") as terminal:
        terminal.expect(re.compile(r"threads +0 of 2, 0 active.*▁▁"))
        for nap in (b"0s", b"1h", b"1h", b"1h"):
            server.submit("sleep", nap, wait=nap == b"0s")
        terminal.expect(re.compile(r"threads +2 of 2, 2 active.*▁.*█.* peak 2"))
        terminal.expect(re.compile(r"queue +1 of 1024.*▁█+.* peak 1"))
        terminal.expect(re.compile(r"rate +0/s.*▁█▁"))
        server.update(rate=5)
        terminal.expect(re.compile(r"limits +rate 5/s"))
        terminal.expect(re.compile(r"a new task is queued \(BUSY\)"))
        terminal.resize(rows=9, columns=80)
        terminal.expect(re.compile("No room for 1 pool"))
        terminal.press("q")
        assert terminal.wait() == 0
        assert terminal.text().endswith(RESTORED)
        assert terminal.mode() == terminal.mode_at_start


def test_top_outlives_its_server_and_tidies_up_after_ctrl_c(server):
    with Terminal(server, "top", "--interval", "10ms") as terminal:
        terminal.expect(re.compile("q leaves"))
        server.process.kill()
        server.process.wait()
        terminal.expect(re.compile("cannot reach the server"))
        terminal.press("\x03")
        assert terminal.wait() == -signal.SIGINT
        assert terminal.text().endswith(RESTORED)
        assert terminal.mode() == terminal.mode_at_start


def test_top_without_a_terminal_points_to_stats(server):
    result = server.cli("top")
    assert (result.returncode, b"stats --json" in result.stderr) == (2, True)
