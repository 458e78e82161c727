"""Evaluates PromQL on made-up series, through `promtool test rules`."""

import json
import subprocess

from harness import PATIENCE


def run_cases(path):
    done = subprocess.run(["promtool", "test", "rules", path], capture_output=True, text=True,
                          timeout=PATIENCE)
    assert done.returncode == 0, done.stdout + done.stderr


def replicas(pool, durable, queued, busy, max_size=4, job="mill-threadmill", paused=False):
    """A pool's series, from a replica for each entry of `queued` and `busy`."""
    return {f'threadmill_pool_{name}{{namespace="jobs",job="{job}",instance="{i}",pool="{pool}"}}':
            value
            for i in range(len(queued))
            for name, value in [("durable", int(durable)), ("max_size", max_size),
                                ("queue_depth", queued[i]), ("active_threads", busy[i]),
                                ("running_tasks", busy[i]), ("paused", int(paused))]}


def remote_replicas(durable, queued, workers, running, max_size=2**31 - 1, paused=False):
    """The same for pool `gpu`, in which each replica has that many workers, all of them busy."""
    series = replicas("gpu", durable, queued, workers, max_size, paused=paused)
    for i, connected in enumerate(workers):
        labels = f'namespace="jobs",job="mill-threadmill",instance="{i}",pool="gpu"'
        series |= {f'threadmill_remote_workers{{{labels},app="models"}}': connected,
                   f"threadmill_pool_size{{{labels}}}": connected,
                   f"threadmill_pool_limit{{{labels}}}": max_size,
                   f"threadmill_pool_running_tasks{{{labels}}}": running[i]}
    return series


def expect(folder, expression, series, results):
    """`series` and `results` give a value for each set of labels."""
    path = folder / "cases.json"
    path.write_text(json.dumps({"tests": [{
        "interval": "1m",
        "input_series": [{"series": name, "values": str(value)} for name, value in series.items()],
        "promql_expr_test": [{"expr": expression, "eval_time": "0m", "exp_samples": [
            {"labels": labels, "value": value} for labels, value in results.items()]}]}]}))
    run_cases(path)
