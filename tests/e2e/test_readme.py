"""The README's commands and configuration, and the manual's links."""

import re
import subprocess

from harness import BINARY, PATIENCE, ROOT, run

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


def test_the_configuration_is_valid(tmp_path):
    (tmp_path / "threadmill.yaml").write_text(blocks("yaml")[0])
    result = run("check", "threadmill.yaml", cwd=tmp_path)
    assert result.returncode == 0, result.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_in_the_manual_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            assert not anchor or anchor in anchors(target), (page, path, anchor)
