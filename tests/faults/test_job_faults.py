"""Schedules, follow-ups and reruns, while replicas are killed and their clocks are wrong."""

import collections
import json
import os
import random
import socket
import subprocess
import time

import yaml
from durable import durable
from fleet import MISCOUNTED
from harness import BINARY, PATIENCE, ROOT, eventually, pb
from programs import count
from prometheus import scraping

SEED = 17
SCHEDULE_LOCKS = 1953328752  # LockKind::kSchedules


def kill_at_random(replicas, start, until):
    """Two of the three are always up."""
    dice = random.Random(SEED)
    while not until():
        time.sleep(dice.uniform(0.1, 0.9))
        chosen = dice.randrange(len(replicas))
        replicas[chosen].process.kill()
        replicas[chosen] = start(chosen)


def test_each_tick_makes_one_task(database, serve, skewed):
    config = durable(database.url, {"schedules": {"tick": {"every": "1s", "overlap": "allow"}}},
                     lease="3s")

    def start(i):
        return serve(config, launcher=skewed([-5400, 1, 3 * 86400][i]))

    def seconds():
        return [int(second) for [second] in database.sql(
            "SELECT floor(extract(epoch FROM create_time)) FROM threadmill_tasks ORDER BY 1")]
    replicas = [start(i) for i in range(3)]
    kill_at_random(replicas, start, lambda: len(seconds()) >= 12)
    made = seconds()
    assert made == list(range(made[0], made[0] + len(made)))


def test_a_task_is_not_older_than_its_tick_after_a_wait_for_the_lock(database, replica):
    replica({"schedules": {"tick": {"every": "1s", "overlap": "allow"}}})
    eventually(lambda: database.sql("SELECT 1 FROM threadmill_schedules WHERE task_number > 0"))
    lock = f"{SCHEDULE_LOCKS}, hashtext(current_schema() || ' tick')"
    # Locks are granted in order, so the replica has one turn before the row is read.
    rows = database.sql(f"""
        SET statement_timeout = '{PATIENCE}s';
        SELECT pg_advisory_lock({lock});
        DO $$ BEGIN
          WHILE NOT EXISTS (SELECT FROM pg_locks WHERE classid = {SCHEDULE_LOCKS} AND NOT granted)
          LOOP PERFORM pg_sleep(0.01); END LOOP;
          PERFORM pg_sleep_until(date_trunc('second', clock_timestamp()) + interval '1 second');
        END $$;
        SELECT pg_advisory_unlock({lock});
        SELECT pg_advisory_lock({lock});
        SELECT (task_time >= last_tick)::text FROM threadmill_schedules""")
    assert rows[-1] == ["true"]


def test_after_an_outage_only_the_latest_tick_runs(database, replica):
    config = {"schedules": {"tick": {"cron": "@hourly"}}}
    first = replica(config)
    eventually(lambda: database.sql("SELECT name FROM threadmill_schedules"))
    first.close()
    database.sql("UPDATE threadmill_schedules SET last_tick = last_tick - interval '5 hours'")
    server = replica(config)
    series = 'threadmill_schedule_ticks_total{schedule="tick",result="%s"}'
    eventually(lambda: count(server, series % "submitted"))
    assert count(server, series % "missed") >= 4 and count(server, series % "submitted") <= 2


def test_an_outage_of_days_is_counted_whole_and_raises_the_alert(database, replica, tmp_path):
    # Half a day from now, so that no tick comes during the test.
    config = {"schedules": {"daily": {"cron": f"0 {(time.gmtime().tm_hour + 12) % 24} * * *"}}}
    first = replica(config)
    eventually(lambda: database.sql("SELECT name FROM threadmill_schedules"))
    first.close()
    database.sql("UPDATE threadmill_schedules SET last_tick = last_tick - interval '240 hours'")
    server = replica(config)
    series = 'threadmill_schedule_ticks_total{schedule="daily",result="%s"}'
    eventually(lambda: count(server, series % "submitted"))
    assert count(server, series % "missed") == 9

    alerts = yaml.safe_load((ROOT / "deploy/helm/threadmill/files/alerts.yaml").read_text())
    [rule] = [rule for rule in alerts["groups"][0]["rules"]
              if rule["alert"] == "ThreadmillTicksNotRun"]
    with scraping(tmp_path, server.metrics_address) as query:
        assert eventually(lambda: query(rule["expr"])) == [
            ({"job": "threadmill", "schedule": "daily", "result": "missed"}, 9)]


def test_each_ended_task_has_one_follow_up_through_kills(database, serve):
    config = durable(database.url, {
        "pools": {"default": {"core_size": 2, "queue_capacity": 9999},
                  "after": {"queue_capacity": 20}},
        "handlers": {"default": {"command": ["sh"], "on_end": "notify", "kill_grace": "10ms"},
                     "notify": {"builtin": "echo", "pool": "after"}}}, lease="1s")
    replicas = [serve(config) for _ in range(3)]
    kinds = [{"payload": b"sleep 0.02"}, {"payload": b"false"}, {"key": "cancel"},
             {"payload": b"exec sleep 9", "timeout": {"nanos": 20_000_000}},
             {"queue_timeout": {"nanos": 1}}]
    ids = [replicas[0].submit(wait=False, delay={"nanos": 1, "seconds": i % 5}, **kind).id
           for i in range(120) for kind in kinds]
    replicas[0].call("CancelTasks", filter={"key": "cancel"})
    unfinished = """SELECT number FROM threadmill_queue
                    UNION SELECT number FROM threadmill_results WHERE owes_follow_up LIMIT 1"""
    kill_at_random(replicas, lambda _: serve(config), lambda: not database.sql(unfinished))
    told = database.sql("""SELECT convert_from(coalesce(payload, output), 'UTF8')
                           FROM threadmill_tasks WHERE handler = 'notify'""")
    assert sorted(json.loads("|".join(row))["id"] for row in told) == sorted(ids)
    assert not database.sql(MISCOUNTED)


def test_a_hundred_thousand_failures_are_rerun_once_through_an_interruption(database, serve):
    def config(handler):
        return durable(database.url, {
            "pools": {"default": {"core_size": 64, "queue_capacity": 20_000}},
            "retention": {"count": 1_000_000}, "handlers": {"default": handler}})

    def tally(column):
        [[tasks]] = database.sql(f"SELECT coalesce(sum({column}), 0) FROM threadmill_counts")
        return int(tasks)
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        broken = serve(config({"http": f"http://127.0.0.1:{down.getsockname()[1]}"}))
        batch = pb.SubmitStreamRequest(items=[{"payload": b"mail", "wait": True}] * 1000)
        list(broken.stub.SubmitStream(iter([batch] * 100), timeout=2 * PATIENCE))
    assert tally("unsuccessful") == 100_000
    broken.close()

    first, second = (serve(config({"builtin": "echo"})) for _ in range(2))
    with subprocess.Popen([BINARY, "task", "rerun", "--state", "failed"],
                          env={**os.environ, "THREADMILL_ADDRESS": first.address}) as command:
        eventually(lambda: tally("succeeded"))
        command.kill()
    assert second.cli("task", "rerun", "--state", "failed").returncode == 0
    eventually(lambda: tally("succeeded") >= 100_000)
    reruns = collections.Counter(name for [name] in database.sql(
        "SELECT rerun_of FROM threadmill_tasks WHERE rerun_of <> ''"))
    assert len(reruns) == 100_000 and set(reruns.values()) == {1}
