"""examples/gallery: its own unit tests, and the web app with a real server and mail server."""

import json
import re
import shutil
import socketserver
import subprocess
import threading

import pytest
from conftest import EXAMPLES
from harness import PATIENCE, ROOT, eventually


class MailSession(socketserver.StreamRequestHandler):
    """It turns its first caller away."""

    def handle(self):
        self.server.callers += 1
        self.wfile.write(b"421 later\r\n" if self.server.callers == 1 else b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                self.server.mails.append(b"".join(iter(self.rfile.readline, b".\r\n")))
            self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")


@pytest.fixture
def mail_server():
    with socketserver.TCPServer(("127.0.0.1", 0), MailSession) as server:
        server.callers, server.mails = 0, []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(EXAMPLES / "gallery", tmp_path / "gallery")


def test_its_unit_tests_pass(installed_sdk, folder):
    subprocess.run([installed_sdk / "bin/python", "-m", "pytest", "-q"], cwd=folder, env={},
                   check=True)


def test_an_upload_is_published_and_its_mail_is_retried(serve, installed_sdk, folder, mail_server):
    env = {"VIRTUAL_ENV": str(installed_sdk),
           "SMTP_ADDRESS": "127.0.0.1:%d" % mail_server.server_address[1]}
    server = serve(None, ["--app", "tasks:app"], cwd=folder, env=env)
    command = [installed_sdk / "bin/python", "-m", "flask", "--app", "web:web", "run", "--port=0"]
    with subprocess.Popen(command, cwd=folder, env={"THREADMILL_ADDRESS": server.address},
                          stderr=subprocess.PIPE, text=True) as web:
        try:
            url = next(found[0] for line in web.stderr
                       if (found := re.search(r"http://127\S+", line)))

            def curl(path, *flags):
                return subprocess.check_output(
                    ["curl", "-sf", "--noproxy", "*", *flags, url + path], timeout=PATIENCE)
            links = json.loads(curl("/photos", "-F", "email=a@example.com",
                                    "-F", f"photo=@{ROOT}/docs/console.png"))
            eventually(lambda: mail_server.mails)
            assert curl(links["photo"]).startswith(b"\x89PNG")
        finally:
            web.kill()
    assert b"To: a@example.com" in mail_server.mails[0] and mail_server.callers == 2
    server.call("RunSchedule", name="nightly_report")
    eventually(lambda: b"Subject: Photos on" in mail_server.mails[-1])
