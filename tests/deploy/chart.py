"""The Helm chart, and ways to render it."""

import json
import os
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


def render(values=None):
    """The objects of release `mill` in namespace `jobs`, by kind; the first of each."""
    done = template(values)
    assert done.returncode == 0, done.stderr
    return {made["kind"]: made for made in reversed(list(yaml.safe_load_all(done.stdout))) if made}


def manual_values():
    """The values file that the manual shows."""
    manual = (ROOT / "docs/deployment.md").read_text()
    return yaml.safe_load(manual.split("```yaml\n")[1].split("```")[0])
