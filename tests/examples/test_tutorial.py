"""docs/tutorial.md, block by block. Its `console` blocks install things, and stand for `env`."""

import os
import re
import subprocess

from harness import BINARY, PATIENCE, ROOT

BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)


def test_each_step_prints_what_it_says(serve, database, installed_sdk, tmp_path):
    env = {"PATH": f"{os.path.dirname(BINARY)}:{installed_sdk}/bin:/usr/bin",
           "VIRTUAL_ENV": str(installed_sdk), "DATABASE_URL": database.url}
    server = None
    printed = []
    for language, text in BLOCKS:
        if language in ("python", "yaml"):
            (tmp_path / text.split()[1]).write_text(text.replace(":8080", ":0"))
        elif text.startswith("threadmill serve"):
            if server:
                server.close()
            server = serve(arguments=text.replace(":8080", ":0").split()[2:], cwd=tmp_path, env=env)
        elif language == "sh":
            script = text.replace("localhost:9464", server.metrics_address).replace(
                "localhost:8080", server.http_address)
            output = subprocess.check_output(
                ["bash", "-ec", script], text=True,
                cwd=tmp_path, env={**env, "THREADMILL_ADDRESS": server.address}, timeout=PATIENCE)
            printed += re.findall("# prints (.*)", text)
            assert "# prints" not in text or output.strip().endswith(printed[-1])
    assert len(printed) == 8


def test_the_readmes_app_works(serve, installed_sdk, tmp_path):
    readme = (ROOT / "README.md").read_text()
    source, commands = re.search(r"```python\n(.*?)```\s*```sh\n(.*?)```", readme, re.S).groups()
    start, *uses = [line for line in commands.splitlines() if not line.startswith("pip")]
    (tmp_path / "tasks.py").write_text(source)
    env = {"PATH": f"{installed_sdk}/bin:/usr/bin", "VIRTUAL_ENV": str(installed_sdk)}
    server = serve(arguments=start.replace(":8080", ":0").split()[2:], cwd=tmp_path, env=env)
    for use in uses:
        printed = subprocess.check_output(
            ["bash", "-ec", use.replace("localhost:8080", server.http_address)], cwd=tmp_path,
            env={**env, "THREADMILL_ADDRESS": server.address}, timeout=PATIENCE)
        assert printed.strip() == b"5"
    assert len(uses) == 2
