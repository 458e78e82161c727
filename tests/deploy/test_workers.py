"""What the chart works out for remote workers, and what it refuses."""

import re

import pytest
from chart import (PROMETHEUS, WORKER, assert_refused, render, render_all, render_workers,
                   with_workers)
from test_chart import config_of

DATABASE = {"postgres": {"secretName": "database"}}
TLS = {"tls": {"secretName": "certificate"}}
MUTUAL_TLS = {"tls": {"secretName": "certificate", "clientCaSecretName": "authority"}}
SCALED = {"enabled": True}


def pod_of(values):
    return render_workers(values)["Deployment"]["spec"]["template"]["spec"]


def container_of(values):
    return pod_of(values)["containers"][0]


def test_the_charts_flags_go_before_another_programs_arguments():
    command = container_of(with_workers(
        command=["threadmill", "work", "--", "tool", "--app", "--", ""], processes=4, concurrency=2
    ))["command"]
    assert command == ["threadmill", "work", "--connect", "mill-threadmill-workers.jobs.svc:50051",
                       "--app", "models", "--processes", "4", "--concurrency", "2",
                       "--", "tool", "--app", "--", ""]


def service_dialled(values):
    command = container_of(values)["command"]
    name = command[command.index("--connect") + 1].removesuffix(".jobs.svc:50051")
    return render(values, name)["Service"]["spec"]


def test_workers_reach_a_single_server_at_a_fixed_address_before_it_is_ready():
    service = service_dialled(with_workers())
    assert "clusterIP" not in service and service["publishNotReadyAddresses"]


def test_workers_resolve_the_address_of_each_ready_replica():
    service = service_dialled(with_workers(DATABASE, pool={"durable": True}))
    assert service["clusterIP"] == "None" and "publishNotReadyAddresses" not in service


@pytest.mark.parametrize("values, seconds", [
    (with_workers(), 3600 + 2 + 30 + 10),
    (with_workers(functions={"encode": {"timeout": "1m"}}), 3600 + 2 + 30 + 10),
    (with_workers(app={"timeout": "1m"}, functions={"a": {"timeout": "0s"}}), 3600 + 2 + 30 + 10),
    (with_workers(functions={"encode": {"timeout": "1d"}}), 86400 + 2 + 30 + 10),
    (with_workers(app={"timeout": "1m", "lease": "5s"},
                  functions={"a": {"timeout": "2m"}, "b": {"kill_grace": "9s"}}), 120 + 9 + 5 + 10),
    (with_workers({**DATABASE, "config": {"postgres": {"lease": "20s"}}}, app={"timeout": "1m"},
                  pool={"durable": True}), 60 + 2 + 20 + 10),
    (with_workers(terminationGracePeriodSeconds=2_000_000), 2_000_000),
])
def test_the_grace_period_covers_the_longest_attempt_and_a_lease(values, seconds):
    assert pod_of(values)["terminationGracePeriodSeconds"] == seconds


def test_a_remote_pool_is_not_sized_to_the_servers_pod():
    assert config_of(with_workers())["pools"] == {"default": {"core_size": 2}, "gpu": {}}


def test_workers_take_none_of_the_servers_values():
    server = {"env": [{"name": "KEY", "value": "1"}], "envFrom": [{"secretRef": {"name": "keys"}}],
              "volumes": [{"name": "keys", "secret": {"secretName": "keys"}}],
              "sidecars": [{"name": "proxy", "image": "proxy"}], "serviceAccountName": "server",
              "nodeSelector": {"disk": "ssd"}, "resources": {"limits": {"memory": "1Gi"}}}
    assert pod_of(with_workers(server)) == pod_of(with_workers())


def test_an_entry_overrides_the_defaults_even_with_zero_or_false():
    defaults = {"workerDefaults": {"replicas": 3, "nodeSelector": {"gpu": "any", "zone": "a"}}}
    spec = render_workers(with_workers(
        defaults, replicas=0, nodeSelector={"gpu": "large"}, shareProcessNamespace=False,
        securityContext={"readOnlyRootFilesystem": False}))["Deployment"]["spec"]
    pod = spec["template"]["spec"]
    assert (spec["replicas"], pod["shareProcessNamespace"]) == (0, False)
    assert pod["nodeSelector"] == {"gpu": "large", "zone": "a"}
    assert pod["containers"][0]["securityContext"] == {
        "readOnlyRootFilesystem": False, "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]}}


def test_a_variable_in_env_replaces_the_charts():
    home = {"name": "HOME", "value": "/cache"}
    env = container_of(with_workers(env=[home]))["env"]
    assert [variable for variable in env if variable["name"] == "HOME"] == [home]


def test_under_tls_workers_expect_the_name_that_clients_use():
    env = container_of(with_workers(TLS))["env"]
    assert {"name": "THREADMILL_TLS_SERVER_NAME", "value": "mill-threadmill.jobs.svc"} in env


def test_each_app_gets_a_valid_name_and_settings_of_its_own():
    apps = ["a-b", "a_b", "A.b", "a-b_", "x" * 62 + "1", "x" * 62 + "2"]
    made = render_all({
        "config": {"pools": {app: {} for app in apps},
                   "apps": {app: {"remote": True, "pool": app} for app in apps}},
        "workers": {app: {**WORKER, "nodeSelector": {app: "yes"}} for app in apps}})
    pods = {name: each["spec"]["template"]["spec"] for (kind, name), each in made.items()
            if kind == "Deployment" and name != "mill-threadmill"}
    assert all(re.fullmatch("[a-z][a-z0-9-]{,61}[a-z0-9]", name) for name in pods)
    assert sorted(key for pod in pods.values() for key in pod["nodeSelector"]) == sorted(apps)


@pytest.mark.parametrize("values, complaint", [
    ({"workers": {"models": WORKER}}, "not remote; set config.apps.models.remote: true"),
    (with_workers(app={"remote": False, "worker": ["python3"]}), "app that is not remote"),
    (with_workers(app={"pool": "other"}), "models.pool is other, which is not in config.pools"),
    (with_workers({"replicas": 2}), "models is remote and in the local pool gpu.* replicas: 1"),
    (with_workers(DATABASE, pool={"durable": False}), "config.pools.gpu.durable: true"),
    (with_workers({"replicas": 2}, pool={"durable": True}), "set postgres.secretName"),
    (with_workers(PROMETHEUS, functions={}, autoscaling=SCALED), "from zero.* config.handlers"),
    (with_workers(PROMETHEUS, functions={"a": {"app": "other"}}, autoscaling=SCALED), "from zero"),
    (with_workers(PROMETHEUS, pool={"queue_capacity": 0}, autoscaling=SCALED), "capacity is 0"),
    (with_workers(autoscaling=SCALED), "workers.models.autoscaling .* serviceMonitor.enabled"),
    (with_workers({"metricsSelector": 'job="a"'}, autoscaling=SCALED), "autoscaling.prometheusUrl"),
    (with_workers(PROMETHEUS, autoscaling={**SCALED, "minReplicas": 11}),
     "above workers.models.autoscaling.maxReplicas"),
    (with_workers(autoscaling={"tasksPerPod": "0.0"}), "tasksPerPod"),
    (with_workers(MUTUAL_TLS), "set workers.models.tls.certSecretName"),
    (with_workers(tls={"certSecretName": "worker"}), "the server has no TLS"),
    (with_workers(image={"tag": "1"}), "workers.models.image.repository is missing"),
    (with_workers(image={"repository": "models"}), "workers.models.image.tag is missing"),
    (with_workers(command=[]), "workers.models.command is missing"),
    (with_workers(command=["work", "--processes=2"]), "command has --processes=2; remove it"),
    (with_workers(app={"timeout": "soon"}), "config.apps.models.timeout .* with units"),
    (with_workers(replica=2), "workers.models.*replica"),
])
def test_bad_values_are_refused_with_the_cause(values, complaint):
    assert_refused(values, complaint)
