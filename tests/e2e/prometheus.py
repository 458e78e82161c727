"""A real Prometheus on loopback."""

import contextlib
import json
import re
import subprocess
import urllib.parse

from harness import eventually, fetch


@contextlib.contextmanager
def scraping(folder, target):
    """Yields a function that gives a query's results as (labels, value) pairs."""
    config = folder / "prometheus.yaml"
    config.write_text(json.dumps({
        "global": {"scrape_interval": "250ms"},
        "scrape_configs": [{"job_name": "threadmill", "static_configs": [{"targets": [target]}]}]}))
    log_file = folder / "prometheus.log"
    with log_file.open("wb") as log:
        process = subprocess.Popen(
            ["prometheus", f"--config.file={config}", f"--storage.tsdb.path={folder}/data",
             "--web.listen-address=127.0.0.1:0"], stderr=log)
    try:
        eventually(lambda: "Server is ready" in log_file.read_text())
        address = eventually(
            lambda: re.search(r'"Listening on" address=(\S+)', log_file.read_text()))[1]

        def query(expression):
            url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
            found = json.loads(fetch(url))["data"]["result"]
            return [(series["metric"], float(series["value"][1])) for series in found]
        yield query
    finally:
        process.kill()
        process.wait()
