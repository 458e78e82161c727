"""The README's commands."""

import re
import subprocess

from harness import BINARY, PATIENCE, ROOT

README = (ROOT / "README.md").read_text()


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", README, re.DOTALL)


def test_the_first_commands_work(serve):
    start, use = blocks("sh")[:2]
    server = serve(
        arguments=start.split("#")[0].removeprefix("./dev run").replace(":8080", ":0").split()
    )
    script = (
        use.replace("build/release/threadmill", BINARY)
        .replace("localhost:8080", server.http_address)
        .replace("localhost:9464", server.metrics_address)
    )
    output = subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=ROOT, check=True,
                            env={"THREADMILL_ADDRESS": server.address, "PATH": "/usr/bin:/bin"},
                            stdout=subprocess.PIPE, timeout=PATIENCE).stdout.decode()
    assert output.startswith(README * 2)
    assert 'threadmill_pool_completed_tasks_total{pool="default"} 2' in output
