"""The Helm chart, and ways to render it."""

import json
import os
import re
import subprocess
import tempfile

import yaml
from harness import PATIENCE, ROOT

CHART = ROOT / "deploy/helm/threadmill"

EVERYTHING = {
    "config": {"pools": {"shared": {"durable": True}}, "postgres": {"lease": "20s"}},
    "tls": {"secretName": "certificate", "clientCaSecretName": "authority"},
    "postgres": {"secretName": "database"},
    "ingress": {"enabled": True, "host": "jobs.example", "className": "nginx",
                "tlsSecretName": "site", "annotations": {"size": "0"}},
    "networkPolicy": {"enabled": True},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "prometheusRule": {"enabled": True, "labels": {"release": "prometheus"}},
    "dashboard": {"enabled": True},
    "autoscaling": {"enabled": True, "prometheusUrl": "http://prometheus.invalid:9090"},
}

WORKER = {"image": {"repository": "models", "tag": "1.0"}, "command": ["work"]}
PROMETHEUS = {"metricsSelector": 'job="mill-threadmill"',
              "autoscaling": {"prometheusUrl": "http://prometheus.invalid:9090"}}


def with_workers(values=None, app=None, pool=None, functions=None, **worker):
    """`values`, and the remote app `models` in pool `gpu`, with `worker` as its workers' values."""
    functions = {"encode": {}} if functions is None else functions
    values = values or {}
    config = values.get("config", {})
    return {**values, "workers": {"models": {**WORKER, **worker}}, "config": {
        **config, "pools": {**config.get("pools", {}), "gpu": pool or {}},
        "apps": {"models": {"remote": True, "pool": "gpu", **(app or {})}},
        "handlers": {name: {"app": "models", **keys} for name, keys in functions.items()}}}


def helm(*arguments, values=None, kubeconfig=os.devnull):
    """Runs Helm apart from the user's own clusters and settings."""
    with tempfile.TemporaryDirectory() as home:
        return subprocess.run(
            ["helm", *map(str, arguments), "--values", "-"], input=json.dumps(values or {}),
            env={"PATH": os.environ["PATH"], "HOME": home, "KUBECONFIG": str(kubeconfig)},
            capture_output=True, text=True, timeout=PATIENCE)


def template(values):
    return helm("template", "mill", CHART, "--namespace=jobs", "--kube-version=1.30.0",
                values=values)


def render_all(values=None):
    """The objects of release `mill` in namespace `jobs`, by kind and name."""
    done = template(values)
    assert done.returncode == 0, done.stderr
    return {(made["kind"], made["metadata"]["name"]): made
            for made in yaml.safe_load_all(done.stdout) if made}


def render(values=None, name="mill-threadmill"):
    """Those of the objects that have this name, by kind."""
    return {kind: made for (kind, called), made in render_all(values).items() if called == name}


def render_workers(values):
    return render(values, "mill-threadmill-worker-models")


def assert_refused(values, complaint):
    done = template(values)
    assert done.returncode != 0
    assert re.search(complaint, done.stderr), done.stderr


def manual_values(index=0):
    """One of the values files that the manual shows."""
    manual = (ROOT / "docs/deployment.md").read_text()
    return yaml.safe_load(manual.split("```yaml\n")[1 + index].split("```")[0])
