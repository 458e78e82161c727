"""Servers and remote workers under load are killed, frozen and cut off at random.

REMOTE_SEED chooses the load and the faults. The timing of threads still varies from run to run.
"""

import collections
import contextlib
import os
import random
import signal
import time

import pytest
from harness import eventually, state
from programs import children
from remote_fleet import RemoteFleet, cut_off, frozen

SEED = int(os.environ.get("REMOTE_SEED", "1"))
BACKENDS = ["journal", "shared"]
# Seconds. Faults outlast the first. Workers are back within the second even on a busy machine.
SHORT_LEASE, LONG_LEASE = 2, 10


@pytest.fixture
def start(request, tmp_path):
    with contextlib.ExitStack() as stack:
        def start_fleet(backend, lease):
            database = request.getfixturevalue("database") if backend == "shared" else None
            fleet = RemoteFleet(tmp_path, database, lease, SEED)
            stack.callback(fleet.close)
            fleet.start()
            return fleet
        yield start_fleet


class Faults:
    """Each method does one thing to a server or worker that `dice` picks, and mends it."""

    def __init__(self, fleet):
        self.fleet = fleet
        self.dice = random.Random(SEED)

    def any_server(self):
        return self.dice.randrange(len(self.fleet.servers))

    def any_worker(self):
        return self.dice.randrange(len(self.fleet.workers))

    def last(self):
        """How long a fault lasts is part of the fault: about half of them outlast the lease."""
        time.sleep(self.fleet.lease * self.dice.choice([0.15, 0.55, 1.1, 1.25]))

    def kill_server(self):
        number = self.any_server()
        self.fleet.servers[number].crash()
        self.fleet.restart_server(number)

    def stop_server(self):
        number = self.any_server()
        assert self.fleet.servers[number].terminate() == 0
        self.fleet.restart_server(number)

    def freeze_server(self):
        with frozen(self.fleet.servers[self.any_server()]):
            self.last()

    def kill_worker(self):
        number = self.any_worker()
        self.fleet.workers[number].crash()
        self.fleet.restart_worker(number)

    def stop_worker(self):
        number = self.any_worker()
        self.fleet.workers[number].await_log("connected")
        self.fleet.workers[number].process.terminate()
        self.fleet.restart_worker(number)

    def kill_child(self):
        worker = self.fleet.workers[self.any_worker()]
        with frozen(worker):  # It reaps no child meanwhile, so no pid passes to another process.
            for pid in sorted(children(worker))[:1]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def freeze_worker(self):
        with frozen(self.fleet.workers[self.any_worker()]):
            self.last()

    def cut_off_worker(self):
        with cut_off(self.fleet.relays[self.any_worker()]):
            self.last()

    def cut_off_server(self):
        number = self.any_server()
        with cut_off([relays[number] for relays in self.fleet.relays]):
            self.last()

    def inflict(self, faults, times):
        for fault in self.dice.sample(faults * times, len(faults) * times):
            print(f"{time.time():.3f} {fault.__name__}")
            fault()
            self.fleet.await_progress(self.dice.randrange(1, 10))


def hold_tasks(fleet, handlers):
    """Returns running tasks, and the file for which they wait."""
    release = fleet.folder / "release"
    tasks = [fleet.submit(handler, b"%s held" % bytes(release)) for handler in handlers]
    eventually(lambda: all(fleet.starts()[task.id] for task in tasks))
    return tasks, release


@pytest.mark.parametrize("backend", BACKENDS)
def test_no_task_is_lost_ends_twice_or_starts_twice_without_redeliver(start, backend):
    fleet = start(backend, SHORT_LEASE)
    faults = Faults(fleet)
    faults.inflict([faults.kill_server, faults.stop_server, faults.freeze_server,
                    faults.kill_worker, faults.stop_worker, faults.kill_child,
                    faults.freeze_worker, faults.cut_off_worker, faults.cut_off_server], times=2)
    # Whatever the seed, one fault interrupts a task of each kind.
    (once, again), release = hold_tasks(fleet, ["once", "again"])
    with cut_off([relay for relays in fleet.relays for relay in relays]):
        eventually(lambda: fleet.live_servers()[0].get(again).attempts)
        assert state(fleet.live_servers()[0].result(once)) == "FAILED"
    eventually(lambda: fleet.starts()[again.id] > 1)
    release.touch()

    tasks = fleet.audit()
    ends = collections.Counter((task.handler, task.failure.reason) for task in tasks)
    print(f"seed {SEED}, {len(tasks)} tasks: {dict(ends)}")
    assert {state(task) for task in tasks} == {"SUCCEEDED", "FAILED"}
    assert {reason for handler, reason in ends if handler == "again"} <= {"", "WORKER_DIED"}
    assert {reason for _, reason in ends} <= {"", "INTERRUPTED", "WORKER_DIED", "SIGNAL"}


def assert_nothing_failed(fleet):
    tasks, starts = fleet.audit(), fleet.starts()
    print(f"seed {SEED}, {len(tasks)} tasks")
    for task in tasks:
        assert (state(task), task.attempt_count, starts[task.id], task.log) == (
            "SUCCEEDED", 1, 1, b"started\nended\n"), (task.id, task.handler, task.attempts)


@pytest.mark.parametrize("backend", BACKENDS)
def test_no_task_fails_if_only_servers_are_killed_and_restarted(start, backend):
    fleet = start(backend, LONG_LEASE)
    _, release = hold_tasks(fleet, ["once", "again"])
    faults = Faults(fleet)
    faults.inflict([faults.kill_server, faults.stop_server], times=5)
    release.touch()
    assert_nothing_failed(fleet)


def test_no_task_fails_if_a_replica_is_lost_for_good(start):
    fleet = start("shared", LONG_LEASE)
    held, release = hold_tasks(fleet, ["once"] * 4)
    busiest = max(fleet.servers, key=lambda server: server.stats().running_task_count)
    busiest.crash()
    survivor = fleet.live_servers()[0]
    # They outlast the lost replica's lease.
    waited = survivor.call("GetTask", id=held[0].id, wait_timeout={"seconds": LONG_LEASE + 2}).task
    assert state(waited) == "RUNNING"
    release.touch()
    assert_nothing_failed(fleet)
