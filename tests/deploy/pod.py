"""Runs the real server, or a real worker, as a pod describes it, in place of a kubelet.

Two things differ: mounts are folders under `root`, and the listeners move to free loopback ports.
"""

import os
import re
import tempfile
import urllib.error
from pathlib import Path

import sdk_worker
import yaml
from harness import PATIENCE, Server, fetch, run
from web import HTTP


class Pod:
    """A pod that the API server has admitted, with its files and variables."""

    def __init__(self, namespace, deployment, root):
        self.namespace = namespace
        self.root = root
        self.spec = namespace.create_pod(deployment)["spec"]
        [self.container] = self.spec["containers"]
        self.sync_volumes()
        self.environment = {"PATH": os.environ["PATH"]}
        for variable in self.container["env"]:
            self.environment[variable["name"]] = self.value_of(variable)

    def relocate(self, text):
        """Leaves alone what is under /tmp, since a test's own files may be there."""
        mounts = "|".join(re.escape(mount["mountPath"]) for mount in self.container["volumeMounts"])
        return re.sub(rf"(?<!\S)(?!/tmp/)({mounts})\b", lambda path: f"{self.root}{path[0]}", text)

    def value_of(self, variable):
        if "value" in variable:
            return self.relocate(variable["value"])
        source = variable["valueFrom"]["secretKeyRef"]
        return self.namespace.read_secret(source["name"])[source["key"]].decode()

    def files_of(self, volume):
        if "secret" in volume:
            files = self.namespace.read_secret(volume["secret"]["secretName"])
            items = volume["secret"].get("items")
            return {item["path"]: files[item["key"]] for item in items} if items else files
        if "configMap" in volume:
            data = self.namespace.get("configmaps", volume["configMap"]["name"])["data"]
            return {name: self.relocate(text).encode() for name, text in data.items()}
        return {}

    def sync_volumes(self):
        """As the kubelet does it: each file is a link through `..data`, which is swapped whole."""
        volumes = {volume["name"]: volume for volume in self.spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            assert "subPath" not in mount
            folder = Path(self.relocate(mount["mountPath"]))
            folder.mkdir(parents=True, exist_ok=True)
            version = Path(tempfile.mkdtemp(prefix="..", dir=folder))
            for name, content in self.files_of(volumes[mount["name"]]).items():
                (version / name).write_bytes(content)
                if not (folder / name).is_symlink():
                    (folder / name).symlink_to(f"..data/{name}")
            (folder / "..next").symlink_to(version.name)
            (folder / "..next").replace(folder / "..data")


class WorkerPod(Pod):
    def running(self, server_pod):
        """Runs the pod's command, with that server's address in place of the Service's."""
        command = list(self.container["command"])
        command[command.index("--connect") + 1] = server_pod.server.address
        return sdk_worker.running(command, self.environment)


class ServerPod(Pod):
    def __init__(self, namespace, deployment, root):
        super().__init__(namespace, deployment, root)
        self.server = None
        self.listen = "127.0.0.1:0"
        self.arguments = [self.relocate(argument) for argument in self.container["args"]]
        self.config_file = Path(self.arguments[self.arguments.index("--config") + 1])

    def start(self):
        assert "command" not in self.container and self.arguments[0] == "serve"
        has_http = any(port["name"] == "http" for port in self.container["ports"])
        self.server = Server(self.root, arguments=self.arguments[1:] + HTTP * has_http,
                             listen=self.listen,
                             env=self.environment)

    def exec(self, *arguments, **options):
        """As `kubectl exec POD -- threadmill ARGUMENT...`."""
        address = {"THREADMILL_ADDRESS": self.server.address} if self.server else {}
        return run(*arguments, env={**self.environment, **address}, **options)

    def listener_at(self, port_name):
        """The configuration key of whatever listens on that port of the container."""
        config = yaml.safe_load(self.config_file.read_text())
        ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        return {config.get(key): key for key in ("listen", "metrics_listen", "http_listen")}[
            f":{ports[port_name]}"]

    def passes(self, probe):
        request = self.container[probe + "Probe"]["httpGet"]
        assert self.listener_at(request["port"]) == "metrics_listen"
        try:
            fetch(f"{request['scheme'].lower()}://{self.server.metrics_address}{request['path']}")
        except urllib.error.HTTPError:
            return False
        return True

    def stop(self):
        """Returns the exit code."""
        self.server.process.terminate()
        return self.server.process.wait(PATIENCE)

    def close(self):
        if self.server:
            self.server.process.kill()
            self.server.process.wait()
            self.server.close()
