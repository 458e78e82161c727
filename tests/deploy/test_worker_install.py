"""The chart's workers on a real API server, and real workers run as their pods describe."""

import postgres
import pytest
import sdk_worker
from certificates import issue
from chart import EVERYTHING, PROMETHEUS, WORKER, manual_values, with_workers
from cluster import Refused
from harness import PATIENCE, eventually, state
from pod import WorkerPod
from programs import output
from promtool import expect

NAME = "mill-threadmill-worker-models"
OPEN = {"auth": {"enabled": False}}
SCALED = {"enabled": True}
EXTRAS = {"envFrom": [{"secretRef": {"name": "keys"}}], "runtimeClassName": "sandbox",
          "sidecars": [{"name": "proxy", "image": "proxy"}],
          "initContainers": [{"name": "fetch", "image": "fetch",
                              "securityContext": {"readOnlyRootFilesystem": False}}]}


@pytest.fixture(scope="module")
def database_url():
    with postgres.running() as running:
        yield running.database().url


@pytest.fixture
def worker_pod(namespace, tmp_path_factory):
    """Gives a pod of the installed chart's workers, not yet started."""
    return lambda: WorkerPod(namespace, namespace.get("deployments", NAME),
                             tmp_path_factory.mktemp("worker"))


def test_the_manuals_workers_are_admitted_with_their_own_settings(deploy, namespace, worker_pod):
    values = manual_values(1)
    server = deploy(values)
    checked = server.exec("check", server.config_file)
    assert (checked.returncode, checked.stderr) == (0, b"")
    pod, given = worker_pod(), values["workers"]["models"]
    assert pod.container["image"] == "{repository}:{tag}".format(**given["image"])
    assert pod.container["resources"]["limits"] == {"memory": "8Gi", "nvidia.com/gpu": "1"}
    assert pod.spec["nodeSelector"] == given["nodeSelector"]
    assert namespace.get("scaledobjects", NAME)["spec"]["scaleTargetRef"] == {"name": NAME}


def test_the_namespace_refuses_a_worker_that_is_not_restricted(namespace, worker_pod):
    namespace.install(with_workers(securityContext={"allowPrivilegeEscalation": True}))
    with pytest.raises(Refused, match="violates PodSecurity.*restricted.*allowPrivilegeEscalation"):
        worker_pod()


def test_both_kinds_of_pod_take_other_containers_variables_and_a_runtime(
        cluster, deploy, worker_pod):
    cluster.request("/apis/node.k8s.io/v1/runtimeclasses",
                    {"metadata": {"name": "sandbox"}, "handler": "runsc"})
    for pod in (deploy(with_workers(EXTRAS, **EXTRAS)), worker_pod()):
        assert pod.spec["runtimeClassName"] == "sandbox"
        assert pod.container["envFrom"] == EXTRAS["envFrom"]
        assert [(each["name"], each.get("restartPolicy"),
                 each["securityContext"]["readOnlyRootFilesystem"])
                for each in pod.spec["initContainers"]] == [("proxy", "Always", True),
                                                            ("fetch", None, False)]


def test_selectors_tell_the_server_from_each_apps_workers(namespace):
    values = with_workers({"networkPolicy": {"enabled": True, "clients": []}})
    values["config"]["apps"]["Other_App"] = {"remote": True}
    values["workers"]["Other_App"] = WORKER
    namespace.install(values)
    deployments = namespace.find("deployments")
    server, *workers = [namespace.create_pod(each)["metadata"]["name"] for each in deployments]

    def selected(labels):
        return {pod["metadata"]["name"] for pod in namespace.find("pods", labels)}
    assert [selected(each["spec"]["selector"]["matchLabels"]) for each in deployments] == [
        {server}, {workers[0]}, {workers[1]}]
    assert [selected(each["spec"]["selector"]) for each in namespace.find("services")] == [
        {server}, {server}]
    to_server, to_workers = (each["spec"] for each in namespace.find("networkpolicies"))
    [[peer]] = [rule["from"] for rule in to_server["ingress"] if rule["ports"][0]["port"] == "grpc"]
    assert selected(to_server["podSelector"]["matchLabels"]) == {server}
    assert selected(peer["podSelector"]["matchLabels"]) == set(workers)
    assert selected(to_workers["podSelector"]["matchLabels"]) == set(workers)
    assert "ingress" not in to_workers


def test_turning_on_autoscaling_keeps_the_workers(namespace):
    namespace.install(with_workers(replicas=3))
    namespace.install(with_workers(PROMETHEUS, autoscaling=SCALED))
    assert namespace.get("deployments", NAME)["spec"]["replicas"] == 3


def test_under_mutual_tls_a_worker_runs_tasks_with_no_secret_but_its_own(
        deploy, namespace, worker_pod, tmp_path):
    authority = issue(tmp_path, "authority")
    host = f"mill-threadmill.{namespace.name}.svc"
    issued = {"certificate": issue(tmp_path, host, authority),
              "worker": issue(tmp_path, "worker", authority)}
    for name, (certificate, key) in issued.items():
        namespace.create_secret(name, {"tls.crt": certificate.read_bytes(),
                                       "tls.key": key.read_bytes(),
                                       "ca.crt": authority.certificate.read_bytes()})
    namespace.create_secret("authority", {"ca.crt": authority.certificate.read_bytes()})
    server = deploy(with_workers({"tls": EVERYTHING["tls"]}, command=sdk_worker.COMMAND,
                                 tls={"certSecretName": "worker"}))
    worker = worker_pod()
    assert {file.read_bytes() for file in worker.root.rglob("*") if file.is_file()} == {
        namespace.read_secret("mill-threadmill-tokens")["worker-token"],
        *(file.read_bytes() for file in (authority.certificate, *issued["worker"]))}

    server.start()
    submit = ["submit", "encode", "--tls-ca-file", authority.certificate,
              "--tls-cert-file", issued["worker"].certificate,
              "--tls-key-file", issued["worker"].key]
    with worker.running(server):
        done = server.exec(*submit)
    assert done.stdout == b"encoded", done.stderr
    as_worker = ["--token-file", worker.environment["THREADMILL_WORKER_TOKEN_FILE"]]
    assert server.exec(*submit, *as_worker).returncode == 3


def test_a_stopping_worker_finishes_its_task_across_a_restart_of_the_server(
        cluster, deploy, worker_pod, tmp_path):
    pod = deploy(with_workers({**OPEN, "config": {"drain_timeout": "1ms"}},
                              command=sdk_worker.COMMAND))
    pod.listen = f"127.0.0.1:{cluster.reserve_port()}"
    pod.start()
    task = pod.server.submit("encode", bytes(tmp_path), wait=False)
    with worker_pod().running(pod) as worker:
        eventually((tmp_path / "arrived").exists)
        worker.terminate()
        assert pod.stop() == 0
        pod.close()
        pod.start()
        (tmp_path / "open").touch()
        assert worker.wait(PATIENCE) == 0
    assert output(pod.server.result(task)) == b"encoded"


@pytest.mark.parametrize("shared", [False, True], ids=["one server", "shared pool"])
def test_the_autoscaler_counts_each_task_once_from_zero_workers_and_back(
        database_url, deploy, namespace, worker_pod, tmp_path, shared):
    values = {**OPEN, **PROMETHEUS}
    if shared:
        namespace.create_secret("database", {"url": database_url.encode()})
        values["postgres"] = EVERYTHING["postgres"]
    values = with_workers(values, pool={"durable": shared}, command=sdk_worker.COMMAND,
                          concurrency=2, autoscaling=SCALED)
    pods = [deploy(values) for _ in range(1 + shared)]
    for pod in pods:
        pod.start()
        eventually(lambda: pod.passes("readiness"))
    [trigger] = namespace.get("scaledobjects", NAME)["spec"]["triggers"]

    def expect_load(queued, running):
        eventually(lambda: all(pod.server.stats("gpu").queue_depth == queued for pod in pods)
                   and pods[-1].server.stats("gpu").running_task_count == running)
        series = {name.replace("{", f'{{job="mill-threadmill",instance="{i}",'): value
                  for i, pod in enumerate(pods) for name, value in pod.server.metrics().items()
                  if name.startswith("threadmill_pool_")}
        expect(tmp_path, trigger["metadata"]["query"], series, {'{pool="gpu"}': queued + running})
    # The delay shows that a task falls due, and is counted, while no worker is connected.
    tasks = [pods[0].server.submit("encode", bytes(tmp_path), wait=False, delay={"nanos": 10**7})
             for _ in range(5)]
    expect_load(queued=5, running=0)
    with worker_pod().running(pods[-1]):
        expect_load(queued=3, running=2)
        (tmp_path / "open").touch()
        assert {state(pods[0].server.result(task)) for task in tasks} == {"SUCCEEDED"}
        expect_load(queued=0, running=0)
