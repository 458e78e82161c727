"""docs/tutorial.md, block by block. Its `console` blocks install things, and stand for `env`."""

import os
import re
import subprocess

from harness import BINARY, PATIENCE, ROOT

BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)


def test_each_step_prints_what_it_says(serve, database, tmp_path):
    env = {"PATH": f"{os.path.dirname(BINARY)}:/usr/bin", "DATABASE_URL": database.url,
           "PYTHONPATH": str(ROOT / "sdk/python/src"), "PYTHONPYCACHEPREFIX": str(tmp_path)}
    server = None
    printed = []
    for language, text in BLOCKS:
        if language in ("python", "yaml"):
            (tmp_path / text.split()[1]).write_text(text.replace(":8080", ":0"))
        elif text.startswith("threadmill serve"):
            if server:
                server.close()
            server = serve(arguments=text.split()[2:], cwd=tmp_path, env=env)
        elif language == "sh":
            output = subprocess.check_output(
                ["bash", "-ec", text.replace("localhost:9464", server.metrics_address)], text=True,
                cwd=tmp_path, env={**env, "THREADMILL_ADDRESS": server.address}, timeout=PATIENCE)
            printed += re.findall("# prints (.*)", text)
            assert "# prints" not in text or output.strip().endswith(printed[-1])
    assert len(printed) == 5
