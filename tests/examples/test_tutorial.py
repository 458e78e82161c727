"""The manual's walk-throughs, block by block. `console` blocks install what `env` stands for."""

import contextlib
import os
import re
import subprocess

import pytest

from harness import BINARY, PATIENCE, ROOT


@pytest.mark.parametrize("page", ["tutorial.md", "celery.md"])
def test_each_step_prints_what_it_says(serve, installed_sdk, tmp_path, page):
    manual = (ROOT / "docs" / page).read_text()
    env = {"PATH": f"{os.path.dirname(BINARY)}:{installed_sdk}/bin:/usr/bin",
           "VIRTUAL_ENV": str(installed_sdk)}
    server = None
    checked = 0
    with contextlib.ExitStack() as workers:
        for language, text in re.findall(r"```(\w+)\n(.*?)```", manual, re.S):
            if language in ("python", "yaml"):
                name, continued = re.match(r"# ([\w.]+)(, continued)?", text).groups()
                with (tmp_path / name).open("a" if continued else "w") as file:
                    file.write(text.replace(":8080", ":0"))
            elif text.startswith("threadmill serve"):
                if server:
                    server.crash()
                server = serve(arguments=text.replace(":8080", ":0").split()[2:], cwd=tmp_path,
                               env=env)
            elif "--connect" in text:
                command = text.replace("127.0.0.1:50051", server.address).split()
                worker = workers.enter_context(subprocess.Popen(command, cwd=tmp_path, env=env))
                workers.callback(worker.terminate)
            elif language == "sh":
                for line in text.splitlines():
                    command, _, expected = line.partition("# prints ")
                    assert expected in output_of(command, server, tmp_path, env), line
                    checked += bool(expected)
    assert checked == manual.count("# prints ") > 0


def output_of(command, server, folder, env):
    return subprocess.check_output(
        ["bash", "-ec", command.replace("localhost:8080", str(server.http_address))], text=True,
        cwd=folder, env={**env, "THREADMILL_ADDRESS": server.address}, timeout=PATIENCE)


def test_the_readmes_app_works(serve, installed_sdk, tmp_path):
    readme = (ROOT / "README.md").read_text()
    source, commands = re.search(r"```python\n(.*?)```\s*```sh\n(.*?)```", readme, re.S).groups()
    start, *uses = [line for line in commands.splitlines() if not line.startswith("pip")]
    (tmp_path / "tasks.py").write_text(source)
    env = {"PATH": f"{installed_sdk}/bin:/usr/bin", "VIRTUAL_ENV": str(installed_sdk)}
    server = serve(arguments=start.replace(":8080", ":0").split()[2:], cwd=tmp_path, env=env)
    for use in uses:
        assert output_of(use, server, tmp_path, env).strip() == "5"
    assert len(uses) == 2
