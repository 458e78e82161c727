"""Evaluates PromQL on made-up series, through `promtool test rules`."""

import json
import subprocess

from harness import PATIENCE


def run_cases(path):
    done = subprocess.run(["promtool", "test", "rules", path], capture_output=True, text=True,
                          timeout=PATIENCE)
    assert done.returncode == 0, done.stdout + done.stderr


def replicas(pool, durable, queued, busy, max_size=4, job="mill-threadmill"):
    """A pool's series, from a replica for each entry of `queued` and `busy`."""
    return {f'threadmill_pool_{name}{{namespace="jobs",job="{job}",instance="{i}",pool="{pool}"}}':
            value
            for i in range(len(queued))
            for name, value in [("durable", int(durable)), ("max_size", max_size),
                                ("queue_depth", queued[i]), ("active_threads", busy[i])]}


def expect(folder, expression, series, results):
    """`series` and `results` give a value for each set of labels."""
    path = folder / "cases.json"
    path.write_text(json.dumps({"tests": [{
        "interval": "1m",
        "input_series": [{"series": name, "values": str(value)} for name, value in series.items()],
        "promql_expr_test": [{"expr": expression, "eval_time": "0m", "exp_samples": [
            {"labels": labels, "value": value} for labels, value in results.items()]}]}]}))
    run_cases(path)
