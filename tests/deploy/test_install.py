"""The chart on a real API server, and the real program run as its pods describe."""

import contextlib
import gzip
import json

import postgres
import pytest
from certificates import issue
from chart import EVERYTHING, manual_values
from cluster import Refused
from gate import Gate
from clients import caller
from harness import ROOT, eventually, state
from programs import output
from promtool import expect
from web import ask

TLS = {"secretName": "certificate"}
MUTUAL_TLS = {**TLS, "clientCaSecretName": "authority"}
GZIP = {"handlers": {"default": {"command": ["gzip", "-9"]}}}


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    return {name: issue(folder, name) for name in ("server", "client")}


@pytest.fixture(autouse=True)
def operators_secrets(namespace, certificates):
    certificate, key = certificates["server"]
    namespace.create_secret("certificate", {"tls.crt": certificate.read_bytes(),
                                            "tls.key": key.read_bytes()})
    namespace.create_secret("authority",
                            {"ca.crt": certificates["client"].certificate.read_bytes()})
    namespace.create_secret("database", {"url": b"postgresql://threadmill@127.0.0.1:1/tasks"})
    namespace.create_secret("own-token", {"token": b"chosen-by-the-operator\n"})


def test_the_namespace_refuses_a_pod_that_is_not_restricted(namespace):
    deployment = namespace.install({"podSecurityContext": {"runAsNonRoot": False}})
    with pytest.raises(Refused, match="violates PodSecurity.*restricted.*runAsNonRoot"):
        namespace.create_pod(deployment)


@pytest.mark.parametrize("values", [EVERYTHING, manual_values(), {
    "preStopSeconds": 0, "scratchSize": 5_000_000_000, "replicas": 1,
    "podDisruptionBudget": {"maxUnavailable": "25%"}, "imagePullSecrets": [{"name": "pull"}],
    "env": [{"name": "COLOR", "value": "1"}], "podLabels": {"team": "1"},
    "podAnnotations": {"note": "a: b"}, "nodeSelector": {"disk": "ssd"},
    "tolerations": [{"operator": "Exists"}], "serviceAccountName": "default",
    "volumes": [{"name": "cache", "emptyDir": {}}],
    "volumeMounts": [{"name": "cache", "mountPath": "/cache"}],
    "config": {"handlers": {"odd": {"command": ["echo", "{{n}} {n} # 'é\"\n: "],
                                    "params": {"n": {"pattern": r"\d{1,4}", "default": "007"}}}}},
}], ids=["everything", "manual", "tuned"])
def test_the_pod_is_admitted_and_its_configuration_is_valid(deploy, values):
    pod = deploy(values)
    checked = pod.exec("check", pod.config_file)
    assert (checked.returncode, checked.stderr) == (0, b"")


def test_every_selector_finds_its_own_release_and_no_other(namespace):
    pod = namespace.create_pod(namespace.install(EVERYTHING, release="2.mill"))
    namespace.create_pod(namespace.install(release="other"))

    def own(plural):
        [found] = namespace.find(plural, {"app.kubernetes.io/instance": "2.mill"})
        return found
    service, monitor = own("services"), own("servicemonitors")["spec"]
    assert service["spec"]["clusterIP"] == "None"
    for labels in (service["spec"]["selector"],
                   own("poddisruptionbudgets")["spec"]["selector"]["matchLabels"],
                   own("networkpolicies")["spec"]["podSelector"]["matchLabels"]):
        assert [found["metadata"]["name"] for found in namespace.find("pods", labels)] == [
            pod["metadata"]["name"]]
    assert namespace.find("services", monitor["selector"]["matchLabels"]) == [service]
    targets = {port["name"]: port["targetPort"] for port in service["spec"]["ports"]}
    assert targets[monitor["endpoints"][0]["port"]] == "metrics"
    target = own("scaledobjects")["spec"]["scaleTargetRef"]["name"]
    assert target == own("deployments")["metadata"]["name"]
    # The operator names the scrape job for the Service.
    assert f'job="{service["metadata"]["name"]}"' in str(own("prometheusrules")["spec"])
    [dashboard] = namespace.find("configmaps", {"grafana_dashboard": "1"})
    assert json.loads(dashboard["data"]["threadmill.json"])["panels"]


@pytest.mark.parametrize("values", [
    {"auth": {"enabled": False}},
    {"auth": {"secretName": "own-token", "adminToken": False}, "tls": TLS},
    {"auth": {"enabled": False}, "tls": MUTUAL_TLS},
], ids=["open", "tls", "mutual-tls"])
def test_probes_pass_and_tasks_run_however_access_is_set(deploy, values, certificates):
    pod = deploy({**values, "config": GZIP})
    assert pod.exec("check", pod.config_file).returncode == 0
    pod.start()
    assert pod.listener_at("grpc") == "listen"
    assert pod.passes("startup") and pod.passes("liveness")
    eventually(lambda: pod.passes("readiness"))
    server, client = certificates["server"], certificates["client"]
    needs = {"secretName": ["--tls-ca-file", server.certificate],
             "clientCaSecretName": ["--tls-cert-file", client.certificate,
                                    "--tls-key-file", client.key]}
    flags = []
    for setting in values.get("tls", {}):
        assert pod.exec("submit", *flags).returncode == 3
        flags += needs[setting]
    assert gzip.decompress(pod.exec("submit", *flags, input=b"hello").stdout) == b"hello"
    assert pod.stop() == 0


def test_by_default_calls_need_a_token_and_only_the_admin_can_make_a_pod_unready(deploy):
    pod = deploy()
    pod.start()
    admin = pod.environment.pop("THREADMILL_TOKEN_FILE")
    client = pod.relocate("/etc/threadmill/tokens/token")
    assert pod.exec("submit").returncode == 3
    assert pod.exec("submit", "--token-file", client, input=b"hello").stdout == b"hello"
    assert pod.exec("shutdown", "--token-file", client).returncode == 3
    assert pod.passes("readiness")
    assert pod.exec("shutdown", "--token-file", admin).returncode == 0
    assert not pod.passes("readiness")
    assert pod.passes("liveness") and pod.passes("startup")


def test_the_ingress_leads_to_the_http_door_where_a_viewer_may_only_read(deploy, namespace):
    pod = deploy({"ingress": EVERYTHING["ingress"], "auth": {"viewerToken": True}})
    pod.start()
    [rule] = namespace.get("ingresses", "mill-threadmill")["spec"]["rules"]
    backend = rule["http"]["paths"][0]["backend"]["service"]
    ports = namespace.get("services", backend["name"])["spec"]["ports"]
    [port] = [port for port in ports if port["name"] == backend["port"]["name"]]
    assert pod.listener_at(port["targetPort"]) == "http_listen"
    tokens = namespace.read_secret("mill-threadmill-tokens")
    assert [ask(pod.server, "POST", "/v1/handlers/echo", Host=rule["host"],
                Authorization=b"Bearer " + tokens[name]).status
            for name in ("token", "viewer-token")] == [200, 403]


def test_without_tokens_the_http_api_answers_to_each_name_of_the_service(deploy, namespace):
    pod = deploy({"http": {"enabled": True}, "auth": {"enabled": False}})
    pod.start()
    service = namespace.get("services", "mill-threadmill")["metadata"]

    def status(host):
        return ask(pod.server, "POST", "/v1/handlers/echo", Host=f"{host}:8080").status
    assert status(service["name"]) == 200
    for suffix in ("", ".svc", ".svc.cluster.local", ".svc.cluster.local."):
        assert status(f"{service['name']}.{service['namespace']}{suffix}") == 200
    assert status(f"{service['name']}.example") == 403


THREADED_PYTHON = """
import sys, threading
barrier = threading.Barrier(17)
for _ in range(16):
    threading.Thread(target=barrier.wait, daemon=True).start()
barrier.wait()
sys.stdout.write(input().upper())
"""


@pytest.mark.parametrize("handler", [
    {"command": ["/usr/bin/python3", "-c", THREADED_PYTHON]},
    {"worker": [f"{ROOT}/build/tools/bin/node", f"{ROOT}/examples/workers/node/worker.js"]},
    {"worker": ["/usr/bin/python3", f"{ROOT}/examples/workers/python/worker.py"],
     "max_memory": "1GiB"},
], ids=["python", "node", "max_memory"])
def test_a_runtime_starts_in_a_pool_of_many_threads(deploy, handler):
    pod = deploy({"auth": {"enabled": False}, "config": {
        "pools": {"default": {"core_size": 1, "max_size": 16}}, "handlers": {"default": handler}}})
    pod.start()
    assert output(pod.server.submit(payload=b"hello")) == b"HELLO"


def test_an_upgrade_reaches_the_running_pod_and_keeps_its_tokens(deploy, namespace):
    pod = deploy()
    pod.start()
    tokens = namespace.read_secret("mill-threadmill-tokens")
    # The generation counts changes to the spec, which would replace the pods.
    before = namespace.get("deployments", "mill-threadmill")["metadata"]["generation"]
    assert namespace.install({"config": GZIP})["metadata"]["generation"] == before
    assert namespace.read_secret("mill-threadmill-tokens") == tokens
    pod.sync_volumes()
    pod.server.await_log("configuration reloaded")
    assert gzip.decompress(pod.exec("submit", input=b"hello").stdout) == b"hello"


def test_clients_come_from_secrets_and_a_running_pod_takes_a_new_one(deploy, namespace):
    namespace.create_secret("customers", {"acme": b"acme-token", "beta": b"beta-token"})
    namespace.create_secret("of.globex", {"token": b"globex-token"})
    clients = {"acme": {"handlers": ["echo"]}, "globex": {"secretName": "of.globex"}}
    values = {"auth": {"clientsSecretName": "customers", "clients": clients}}
    pod = deploy(values)
    pod.start()
    before = namespace.get("deployments", "mill-threadmill")["metadata"]["generation"]
    clients["beta"] = {}
    assert namespace.install(values)["metadata"]["generation"] == before
    pod.sync_volumes()
    pod.server.await_log("configuration reloaded")
    assert [caller(pod.server, name).submit("echo").client for name in clients] == list(clients)


def test_the_default_pod_finds_its_tasks_on_the_volume_after_a_restart(deploy, namespace):
    namespace.install({"replicas": 2})
    pod = deploy({"auth": {"enabled": False}})
    assert namespace.get("persistentvolumeclaims", "mill-threadmill")
    pod.start()
    task = pod.server.submit(payload=b"kept", wait=False, delay={"seconds": 3600})
    assert pod.stop() == 0
    pod.close()
    pod.start()
    assert state(pod.server.get(task)) == "SCHEDULED"


def test_pods_share_a_durable_queue_which_the_autoscaler_counts_once(deploy, namespace, tmp_path):
    with postgres.running() as database, contextlib.closing(Gate(tmp_path)) as gate:
        namespace.create_secret("real", {"uri": database.database().url.encode()})
        values = {"auth": {"enabled": False}, "config": gate.config(durable=True, max_size=2),
                  "postgres": {"secretName": "real", "secretKey": "uri"},
                  "autoscaling": EVERYTHING["autoscaling"], "metricsSelector": 'job="mill"'}
        pods = [deploy(values) for _ in range(2)]
        for pod in pods:
            pod.start()
            eventually(lambda: pod.passes("readiness"))
        tasks = [pods[0].server.submit(wait=False) for _ in range(10)]
        gate.await_arrivals(4)
        eventually(lambda: all(pod.server.stats().queue_depth == 6 for pod in pods))
        series = {name.replace("{", f'{{job="mill",instance="{i}",'): value
                  for i, pod in enumerate(pods) for name, value in pod.server.metrics().items()
                  if name.startswith("threadmill_pool_")}
        [trigger] = namespace.get("scaledobjects", "mill-threadmill")["spec"]["triggers"]
        expect(tmp_path, trigger["metadata"]["query"], series, {"{}": (6 + 4) / 2})
        gate.release()
        assert {state(pods[1].server.result(task)) for task in tasks} == {"SUCCEEDED"}
        assert [pod.stop() for pod in pods] == [0, 0]


def test_turning_on_autoscaling_keeps_the_replicas_and_can_authenticate(namespace):
    namespace.install({"replicas": 5})
    scaling = {**EVERYTHING["autoscaling"], "authenticationRef": {"name": "prometheus"},
               "triggerMetadata": {"authModes": "bearer"}}
    deployment = namespace.install({"autoscaling": scaling, "metricsSelector": 'job="mill"'})
    assert deployment["spec"]["replicas"] == 5
    [trigger] = namespace.get("scaledobjects", "mill-threadmill")["spec"]["triggers"]
    assert trigger["authenticationRef"] == {"name": "prometheus"}
    assert trigger["metadata"]["authModes"] == "bearer"
