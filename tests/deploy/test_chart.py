"""What the chart works out from its values, and what it refuses."""

import pytest
import yaml
from chart import CHART, EVERYTHING, assert_refused, helm, render
from harness import run

MiB = 1 << 20
NIGHTLY = {"schedules": {"nightly": {"cron": "0 2 * * *", "handler": "echo"}}}


def config_of(values):
    return yaml.safe_load(render(values)["ConfigMap"]["data"]["threadmill.yaml"])


def pod_of(values):
    return render(values)["Deployment"]["spec"]["template"]


def test_the_chart_passes_lint():
    done = helm("lint", "--strict", "--kube-version=1.30.0", CHART, values=EVERYTHING)
    assert done.returncode == 0, done.stdout


def test_the_default_image_is_of_this_version():
    version = run("--version").stdout.decode().split()[1]
    assert pod_of({})["spec"]["containers"][0]["image"] == f"threadmill:{version}"


@pytest.mark.parametrize("config, pause, seconds", [
    ({}, 10, 10 + 25 + 2 + 10),
    ({"drain_timeout": "1.5H 1m 500ms"}, 0, 5461 + 2 + 10),
    ({"handlers": {"slow": {"command": ["cat"], "kill_grace": "1m"}}}, 3, 3 + 25 + 60 + 10),
    ({"handlers": {"slow": {"http": "http://backend/", "kill_grace": "1m"}}}, 3, 3 + 25 + 2 + 10),
])
def test_the_grace_period_covers_pause_drain_and_kill(config, pause, seconds):
    pod = pod_of({"config": config, "preStopSeconds": pause})
    assert pod["spec"]["terminationGracePeriodSeconds"] == seconds


@pytest.mark.parametrize("memory, size", [
    ("128Mi", 128 * MiB), ("1.5Gi", 1536 * MiB), ("64G", 64 * 10**9), (2 * 10**9, 2 * 10**9)])
def test_the_server_is_limited_to_under_half_of_the_memory(memory, size):
    config = config_of({"resources": {"limits": {"memory": memory}}})
    limits, retention = config["limits"], config["retention"]
    assert limits["pending_size"] == size // 4
    records = 1024 * (limits["pending_count"] + retention["count"])
    assert limits["pending_size"] + retention["size"] + records + limits["output_size"] < size / 2


def test_limits_that_are_given_are_kept_even_if_zero():
    config = config_of({"config": {"limits": {"pending_size": "100 mb"}, "retention": {"count": 0},
                                   "pools": {"default": {"core_size": 0}}}})
    assert config["limits"]["pending_size"] == "100 mb"
    assert config["retention"]["count"] == config["pools"]["default"]["core_size"] == 0


@pytest.mark.parametrize("resources, cpus", [
    ({"requests": {"cpu": "100m"}}, 1), ({"requests": {"cpu": 2.5}}, 3),
    ({"limits": {"cpu": "6"}}, 6), ({"requests": None}, 2)])
def test_pools_are_sized_to_the_pod_and_not_to_the_node(resources, cpus):
    config = config_of({"resources": resources,
                        "config": {"pools": {"other": {}, "small": {"max_size": "1"}}}})
    sizes = {name: pool["core_size"] for name, pool in config["pools"].items()}
    assert sizes == {"default": cpus, "other": cpus, "small": 1}


@pytest.mark.parametrize("given, requests, limits", [
    ({}, {"cpu": 2}, {"memory": "2Gi"}),
    ({"limits": {"cpu": 1, "memory": "1Gi"}}, {}, {"cpu": 1, "memory": "1Gi"}),
    ({"requests": {"memory": "4Gi"}}, {"cpu": 2, "memory": "4Gi"}, {"memory": "4Gi"})])
def test_no_default_puts_a_request_above_its_limit(given, requests, limits):
    resources = pod_of({"resources": given})["spec"]["containers"][0]["resources"]
    assert resources == {"requests": requests, "limits": limits}


def test_an_apps_workers_get_a_share_of_the_memory():
    config = {"pools": {"default": {"core_size": 4}}, "apps": {"shop": {"worker": ["python3"]}},
              "handlers": {"send": {"app": "shop"}}}
    fitted = config_of({"config": config, "resources": {"limits": {"memory": "4Gi"}}})
    assert fitted["apps"]["shop"]["memory_limit"] == "512MiB"
    assert fitted["handlers"] == config["handlers"]


def test_processes_share_the_other_half_of_the_memory():
    config = {
        "pools": {"default": {"max_size": 3, "rejection": "Caller_Runs", "caller_runs_limit": 1},
                  "models": {"core_size": "4"}, "web": {"max_size": 500}},
        "handlers": {"zip": {"command": ["gzip"]}, "own": {"command": "cat", "memory_limit": "1GB"},
                     "model": {"pool": "models", "worker": ["python3"]},
                     "page": {"pool": "web", "http": "http://127.0.0.1:1/"}}}

    def limits(**values):
        handlers = config_of({"config": config, "resources": {"limits": {"memory": "6Gi"}},
                              **values})["handlers"]
        return [handlers[name].get("memory_limit") for name in ("zip", "model", "own", "page")]
    assert limits() == ["384MiB", "384MiB", "1GB", None]
    assert limits(limitHandlerMemory=False) == [None, None, "1GB", None]


@pytest.mark.parametrize("handler, limit", [
    ({"command": ["gzip"]}, "256MiB"),
    ({"command": ["nodetool", "node"]}, "256MiB"),
    ({"command": "/usr/bin/node"}, "768MiB"),
    ({"worker": ["node_modules/.bin/threadmill-worker", "model.mjs:predict"]}, "768MiB"),
    ({"worker": ["python3"], "max_memory": "300MiB"}, "600MiB")])
def test_a_small_share_of_the_memory_is_raised_to_what_the_handler_needs(handler, limit):
    config = config_of({"config": {"pools": {"default": {"max_size": 16}},
                                   "handlers": {"default": handler}}})
    assert config["handlers"]["default"]["memory_limit"] == limit


def test_http_hosts_keeps_the_names_that_are_given_and_follows_the_clusters_domain():
    hosts = config_of({"ingress": EVERYTHING["ingress"], "clusterDomain": "east.example",
                       "config": {"http_hosts": ["proxy.example"]}})["http_hosts"]
    assert {"proxy.example", "jobs.example", "mill-threadmill.jobs.svc.east.example"} <= set(hosts)


def test_only_settings_that_need_a_restart_replace_the_pods():
    def pod(**config):
        return pod_of({"config": config, "postgres": {"secretName": "database"}})
    before = pod()
    assert before == pod(handlers={"zip": {"command": ["gzip"]}}, retention={"age": "5m"},
                         pools={"default": {"max_size": 9},
                                "new": {"queue_order": "FIFO", "durable": False}})
    assert before != pod(max_connection_age="1m")
    assert before != pod(postgres={"lease": "1m"})
    assert before != pod(pools={"default": {"queue_order": "lifo"}})
    assert before != pod(pools={"default": {"durable": False}})


def test_the_pods_are_replaced_when_a_pools_remote_app_changes_but_not_for_its_lease():
    def pod(**apps):
        return pod_of({"config": {"apps": apps}})
    remote = pod(models={"remote": True})
    assert remote == pod(models={"remote": True, "lease": "1m"})
    assert remote != pod(models={"worker": ["python3"]})
    assert remote != pod(renamed={"remote": True})


def test_an_empty_list_of_peers_closes_the_port():
    policy = render({"networkPolicy": {"enabled": True, "clients": []}})["NetworkPolicy"]
    assert [rule["ports"] for rule in policy["spec"]["ingress"]] == [[{"port": "metrics"}]]


def test_by_default_one_replica_stores_its_tasks_on_a_volume():
    values = {"config": {**NIGHTLY, "pools": {"default": {"durable": True}}}}
    made = render(values)
    spec = made["Deployment"]["spec"]
    assert (spec["replicas"], spec["strategy"]) == (1, {"type": "Recreate"})
    claim = made["PersistentVolumeClaim"]
    assert claim["spec"]["resources"]["requests"]["storage"] == "10Gi"
    assert {"name": "threadmill-data", "persistentVolumeClaim": {
        "claimName": claim["metadata"]["name"]}} in spec["template"]["spec"]["volumes"]
    assert config_of(values)["retention"]["disk_size"] == f"{2560 * MiB}B"
    assert "PersistentVolumeClaim" not in render({"persistence": {"existingClaim": "mine"}})


@pytest.mark.parametrize("values, replicas", [
    ({"postgres": {"secretName": "database"}, "config": NIGHTLY}, 2),
    ({"replicas": 3}, 3), ({"persistence": {"enabled": False}}, 1)])
def test_without_a_volume_local_tasks_stay_in_memory(values, replicas):
    made = render(values)
    spec = made["Deployment"]["spec"]
    assert (spec["replicas"], spec["strategy"]["type"]) == (replicas, "RollingUpdate")
    assert "PersistentVolumeClaim" not in made and config_of(values)["data_dir"] == "none"


def test_with_a_database_every_pool_is_shared_unless_it_says_otherwise():
    pools = config_of({"postgres": {"secretName": "database"},
                       "config": {"pools": {"a": {}, "b": {"durable": False}}}})["pools"]
    assert {name: pool["durable"] for name, pool in pools.items()} == {
        "default": True, "a": True, "b": False}


def test_upgrades_leave_the_number_of_replicas_to_the_autoscaler():
    assert render({"replicas": 0})["Deployment"]["spec"]["replicas"] == 0
    assert "replicas" not in render(EVERYTHING)["Deployment"]["spec"]


@pytest.mark.parametrize("values, complaint", [
    ({"replica": 3}, "replica"),
    ({"config": {"limits": {"spool_size": "7GiB"}}}, "above half of spoolSize"),
    ({"sidecars": [{"name": "proxy"}]}, "sidecars.0.*missing.*image"),
    ({"auth": {"clients": {"acme": {}}}}, "auth.clients.acme has no Secret"),
    ({"auth": {"enabled": False, "clients": {"acme": {"secretName": "a"}}}}, "needs auth.enabled"),
    ({"tls": None}, "missing.*tls"),
    ({"resources": {"limits": {"memory": "512m"}}}, "resources.limits.memory"),
    ({"config": {"handlers": {"a": {"params": {True: {}}}}}}, "handlers.a.params .* in quotes"),
    ({"config": {"listen": ":1"}}, "listen"),
    ({"config": {"pools": {"default": {"Max_Size": 4}}}}, "Max_Size"),
    ({"config": {"drain_timeout": "25"}}, "config.drain_timeout .* with units"),
    ({"config": {"limits": {"pending_size": "lots"}}}, "config.limits.pending_size .* a size"),
    ({"config": {"retention": {"size": "2GiB"}}}, "resources.limits.memory is 2048MiB"),
    ({"config": {"handlers": {"a": {"command": "cat", "pool": "b"}}}}, "not in config.pools"),
    ({"config": {"handlers": {"a": {"command": "cat"}}, "pools": {"default": {"max_size": 512}}}},
     "would get 2MiB"),
    ({"config": {"pools": {"a": {"durable": "True"}}}, "replicas": 2}, "set postgres.secretName"),
    ({"persistence": {"enabled": True}, "replicas": 2}, "persistence is for one replica"),
    ({"config": {"retention": {"disk_size": "10GiB"}}}, "not below persistence.size"),
    ({"config": NIGHTLY, "replicas": 2}, "schedules.nightly is in the local pool .* replicas: 1"),
    ({"config": {"apps": {"a": {"worker": ["a"]}}}, "replicas": 2}, "the schedules in its code"),
    ({"config": {"pools": {"a": {"rejection": "block"}}}, "postgres": {"secretName": "database"}},
     "pools.a would be in PostgreSQL.* durable: false"),
    ({"config": {"postgres": {"url": "postgresql://me:secret@db.invalid"}}}, "put it in a Secret"),
    ({"tls": {"clientCaSecretName": "authority"}}, "set tls.secretName"),
    ({"autoscaling": {"enabled": True}}, "set serviceMonitor.enabled"),
    ({"autoscaling": {"enabled": True}, "metricsSelector": 'job="a"'}, "prometheusUrl"),
    ({"autoscaling": {"enabled": True, "minReplicas": 11}}, "above autoscaling.maxReplicas"),
])
def test_bad_values_are_refused_with_the_cause(values, complaint):
    assert_refused(values, complaint)
