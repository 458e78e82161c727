"""A real kube-apiserver and etcd on loopback. There is no kubelet, scheduler or controller."""

import base64
import contextlib
import http.client
import json
import secrets
import socket
import ssl
import subprocess
import time
import urllib.parse

from certificates import issue
from chart import CHART, helm
from harness import PATIENCE, eventually

GROUPS = {
    "deployments": "apps/v1",
    "ingresses": "networking.k8s.io/v1",
    "networkpolicies": "networking.k8s.io/v1",
    "poddisruptionbudgets": "policy/v1",
    "prometheusrules": "monitoring.coreos.com/v1",
    "scaledobjects": "keda.sh/v1alpha1",
    "servicemonitors": "monitoring.coreos.com/v1",
}


class Refused(Exception):
    pass


class Cluster(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.kubeconfig = folder / "kubeconfig"
        self.token = secrets.token_hex()
        self.processes = {}

    def start(self):
        certificate, key = issue(self.folder, "apiserver", key_type=["rsa:2048"])
        self.tls = ssl.create_default_context(cafile=certificate)
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,1,system:masters\n")
        client, peer = (f"http://127.0.0.1:{self.reserve_port()}" for _ in range(2))
        self.port = self.reserve_port()
        self.spawn("etcd", "--data-dir=etcd", f"--listen-client-urls={client}",
                   f"--advertise-client-urls={client}", f"--listen-peer-urls={peer}",
                   f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}")
        self.spawn("kube-apiserver", f"--etcd-servers={client}", f"--secure-port={self.port}",
                   "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
                   "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
                   f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}",
                   "--token-auth-file=tokens.csv", "--authorization-mode=RBAC",
                   "--service-account-issuer=test", f"--service-account-key-file={key}",
                   f"--service-account-signing-key-file={key}", "--permit-address-sharing")
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps({
            "clusters": [{"name": "test", "cluster": {"server": f"https://127.0.0.1:{self.port}",
                                                      "certificate-authority": str(certificate)}}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test"}))
        eventually(lambda: self.answers("/readyz"))
        for kind in ("ServiceMonitor", "PrometheusRule", "ScaledObject"):
            self.define(kind)

    def reserve_port(self):
        """The API server cannot take port 0. A socket that never listens keeps one free for it."""
        holder = self.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]

    def spawn(self, *command):
        log_file = self.folder / f"{command[0]}.log"
        with log_file.open("wb") as log:
            process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        self.callback(process.wait)
        self.callback(process.kill)
        self.processes[log_file] = process

    def answers(self, path):
        for log_file, process in self.processes.items():
            assert process.poll() is None, log_file.read_text()
        try:
            self.request(path)
        except (OSError, Refused):
            time.sleep(0.1)  # Each try costs the server a handshake.
            return False
        return True

    def request(self, path, body=None):
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=self.tls,
                                                 timeout=PATIENCE)
        with contextlib.closing(connection):
            connection.request("POST" if body else "GET", path, body and json.dumps(body), {
                "Authorization": f"Bearer {self.token}", "Content-Type": "application/json"})
            response = connection.getresponse()
            text = response.read().decode()
        if response.status >= 300:
            raise Refused(text)
        return text

    def define(self, kind):
        """Stands in for an operator's definition of `kind`, and accepts any spec."""
        plural = kind.lower() + "s"
        group, version = GROUPS[plural].split("/")
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        self.request("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", {
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {"group": group, "scope": "Namespaced",
                     "names": {"kind": kind, "plural": plural},
                     "versions": [{"name": version, "served": True, "storage": True,
                                   "schema": {"openAPIV3Schema": schema}}]}})
        eventually(lambda: self.answers(f"/apis/{GROUPS[plural]}/{plural}"))


class Namespace:
    """A new namespace that enforces the restricted Pod Security profile."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.name = json.loads(cluster.request("/api/v1/namespaces", {"metadata": {
            "generateName": "test-",
            "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}))["metadata"]["name"]
        self.create("serviceaccounts", {"metadata": {"name": "default"}})

    def path(self, plural):
        prefix = f"/apis/{GROUPS[plural]}" if plural in GROUPS else "/api/v1"
        return f"{prefix}/namespaces/{self.name}/{plural}"

    def create(self, plural, body):
        return json.loads(self.cluster.request(self.path(plural) + "?fieldValidation=Strict", body))

    def get(self, plural, name):
        return json.loads(self.cluster.request(f"{self.path(plural)}/{name}"))

    def find(self, plural, labels=None):
        selector = ",".join(f"{key}={value}" for key, value in (labels or {}).items())
        query = urllib.parse.urlencode({"labelSelector": selector})
        return json.loads(self.cluster.request(f"{self.path(plural)}?{query}"))["items"]

    def create_secret(self, name, files):
        data = {key: base64.b64encode(content).decode() for key, content in files.items()}
        self.create("secrets", {"metadata": {"name": name}, "data": data})

    def read_secret(self, name):
        return {key: base64.b64decode(content)
                for key, content in self.get("secrets", name)["data"].items()}

    def install(self, values=None, release="mill"):
        """Installs or upgrades the chart, and returns the server's Deployment as it was stored."""
        done = helm("upgrade", "--install", release, CHART, "--namespace", self.name,
                    values=values, kubeconfig=self.cluster.kubeconfig)
        assert done.returncode == 0, done.stderr
        [deployment] = self.find("deployments", {"app.kubernetes.io/name": "threadmill",
                                                 "app.kubernetes.io/instance": release})
        return deployment

    def create_pod(self, deployment):
        """As the Deployment's controller would. Pod Security judges pods, not Deployments."""
        template = deployment["spec"]["template"]
        return self.create("pods", {"metadata": {**template["metadata"], "generateName": "pod-"},
                                    "spec": template["spec"]})
