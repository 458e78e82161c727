"""Random trees with failures, time-outs, expiry, cancels, reruns and kills, compared with a
sequential model."""

import collections
import contextlib
import itertools
import random
import signal

import grpc
import pytest
from durable import durable
from fleet import MISCOUNTED
from harness import eventually, state
from trees import fork, forking, leaf, listed, runs, submit, value

TREES = 30
FAILED = "failed"  # The model's result of a task that does not succeed.
# One times out, and one expires.
DOOMED = [{"gate": "never", "options": {"timeout": 0.01}, "is_doomed": True},
          {"options": {"handler": "unserved", "queue_timeout": 0.01}, "is_doomed": True}]
UNFINISHED = ["TASK_STATE_SCHEDULED", "TASK_STATE_QUEUED", "TASK_STATE_RUNNING"]


def random_node(dice, names, folder, depth=0):
    node = leaf(dice.randrange(100), name=str(next(names)), folder=str(folder))
    if dice.random() < 0.04:
        node |= {"fail": "broken", "unless": str(folder / "mended")}
    if dice.random() < 0.1:
        node["flaky"] = True
    if dice.random() < 0.1:
        node["options"] = {"delay": dice.uniform(0, 0.3)}
    if depth > 0 and dice.random() < 0.02:
        return node | dice.choice(DOOMED)
    if depth > 0 and dice.random() > 0.9 - 0.25 * depth:
        return node
    tasks = [random_node(dice, names, folder, depth + 1)
             for _ in range(dice.choice([0, 1, 2, 3, 24 if depth == 0 else 4]) // (depth // 2 + 1))]
    then = random_node(dice, names, folder, depth + 2) if dice.random() < 0.6 else None
    return fork(*tasks, then=then, on_failure=dice.choice(["cancel", "cancel", "continue"]), **node)


def model(node, is_mended, results=None):
    """Runs a tree one task at a time."""
    if "is_doomed" in node or ("fail" in node and not is_mended):
        return FAILED
    if "fork" not in node:
        return node["value"] if results is None else {"then": node["value"], "results": results}
    results = [model(task, is_mended) for task in node["fork"]["tasks"]]
    if FAILED in results and node["fork"]["on_failure"] == "cancel":
        return FAILED
    then = node["fork"]["then"]
    return results if then is None else model(then, is_mended, results)


def as_in_model(result):
    if isinstance(result, list):
        return [as_in_model(each) for each in result]
    if isinstance(result, dict):
        return FAILED if "error" in result else {
            **result, "results": as_in_model(result["results"])}
    return result


def may_result_in(node, result, results=None):
    """Whether a rerun may give that result, when each failure may or may not have been mended."""
    if result == FAILED:
        return True
    if "fork" not in node:
        return (result == node["value"] if results is None else
                result["then"] == node["value"] and all_may_result_in(results, result["results"]))
    if node["fork"]["then"] is not None:
        return may_result_in(node["fork"]["then"], result, node["fork"])
    return all_may_result_in(node["fork"], result)


def all_may_result_in(forked, results):
    return (len(results) == len(forked["tasks"])
            and (FAILED not in results or forked["on_failure"] == "continue")
            and all(map(may_result_in, forked["tasks"], results)))


class Servers:
    """One server with a journal, or two replicas. Any call may find its server killed."""

    def __init__(self, start, count, dice):
        self.start, self.dice = start, dice
        self.all = [start() for _ in range(count)]

    def any(self):
        return self.dice.choice(self.all)

    def kill_one(self):
        chosen = self.dice.randrange(len(self.all))
        self.all[chosen].process.send_signal(self.dice.choice([9, 9, 15]))
        self.all[chosen].process.wait()
        self.all[chosen] = self.start()

    def settle(self):
        eventually(lambda: not listed(self.any(), states=UNFINISHED))


def check_invariants(tasks, ran, most_tasks_for_a_node):
    by_id = {task.id: task for task in tasks}
    below = collections.defaultdict(list)
    for task in tasks:
        if task.parent_id:
            below[task.parent_id].append(task)
            assert task.end_time.ToNanoseconds() <= by_id[task.parent_id].end_time.ToNanoseconds()
    for parent_id, made in below.items():
        parent = by_id[parent_id]
        assert len(made) <= parent.children.total + 1
        if len(made) > parent.children.total:
            *children, then = made
            assert all(child.end_time.ToNanoseconds() <= then.create_time.ToNanoseconds()
                       for child in children)
    for name, ids in ran.items():
        assert len(set(ids)) <= most_tasks_for_a_node, name
        assert sum(state(by_id[each]) == "SUCCEEDED" for each in set(ids)) <= 1, name


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("backend", ["journal", "postgres"])
def test_random_trees_end_as_the_model_says(request, serve, tmp_path, backend, seed):
    dice = random.Random(seed)
    config = forking({"core_size": 2, "queue_capacity": 64}, {
        "redeliver": True, "retry": {"max_attempts": 2, "initial_backoff": "1ms"}},
        pools={"unserved": {}}, handlers={"unserved": {"app": "absent"}}, drain_timeout="100ms")
    config["apps"]["absent"] = {"remote": True, "pool": "unserved"}
    database = request.getfixturevalue("database") if backend == "postgres" else None
    if database:
        config = durable(database.url, config, lease="3s")
    else:
        config["data_dir"] = str(tmp_path / "data")
    servers = Servers(lambda: serve(config), 2 if database else 1, dice)

    names = itertools.count()
    trees, cancelled = {}, set()
    for number in range(TREES):
        tree = random_node(dice, names, tmp_path)
        root = eventually(lambda tree=tree: try_to_submit(servers.any(), tree))
        trees[root.id] = tree
        if dice.random() < 0.2:
            victim = dice.choice(list(trees)[-3:])
            servers.any().call("CancelTasks", filter={"ids": [victim]})
            cancelled.add(victim)
        if number % 6 == 5:
            servers.kill_one()
    servers.settle()

    tasks = listed(servers.any())
    check_invariants(tasks, runs(tmp_path), most_tasks_for_a_node=1)
    unlucky = unlucky_roots(tasks)
    outcomes = collections.Counter()
    for root_id, tree in trees.items():
        root = servers.any().call("GetTask", id=root_id).task
        outcomes[state(root)] += 1
        if state(root) == "CANCELLED":
            assert root_id in cancelled
        elif root_id not in unlucky:
            result = as_in_model(value(root)) if state(root) == "SUCCEEDED" else FAILED
            assert result == model(tree, is_mended=False)
    assert outcomes["SUCCEEDED"] and outcomes["FAILED"]

    (tmp_path / "mended").touch()
    answer = servers.any().call("RerunTasks", filter={"handler": "node"})
    assert answer.task_count == TREES - outcomes["SUCCEEDED"]
    servers.kill_one()
    servers.settle()
    tasks = listed(servers.any())
    check_invariants(tasks, runs(tmp_path), most_tasks_for_a_node=2)
    unlucky = unlucky_roots(tasks)
    for rerun_id in answer.ids:
        rerun = servers.any().call("GetTask", id=rerun_id).task
        tree = trees[rerun.rerun_of]
        if state(rerun) == "SUCCEEDED":
            assert may_result_in(tree, as_in_model(value(rerun)))
        if rerun_id not in unlucky:
            assert (state(rerun) == "FAILED") == (model(tree, is_mended=True) == FAILED)
    if database:
        assert not database.sql(MISCOUNTED) and not database.sql("TABLE threadmill_forks")


def test_a_replica_that_thaws_makes_no_child_of_a_fork_that_it_has_lost(database, serve, tmp_path):
    config = durable(database.url, forking({"queue_capacity": 4}), lease="2s")
    frozen = serve(config)
    tasks = [leaf(n, name=str(n), folder=str(tmp_path), gate=str(tmp_path / "open"))
             for n in range(200)]
    parent = submit(frozen, fork(*tasks), wait=False)
    eventually(lambda: runs(tmp_path))
    frozen.process.send_signal(signal.SIGSTOP)
    other = serve(config)
    (tmp_path / "open").touch()
    eventually(lambda: len(runs(tmp_path)) > 10)
    frozen.process.send_signal(signal.SIGCONT)
    assert value(other.result(parent)) == list(range(200))
    assert len(listed(frozen, parent_id=parent.id)) == 200


def try_to_submit(server, tree):
    """The queue may be full of retries."""
    with contextlib.suppress(grpc.RpcError):
        return submit(server, tree, wait=False, request_id=tree["name"])


def unlucky_roots(tasks):
    """A task that was in three kills fails by itself, which the model does not know."""
    parents = {task.id: task.parent_id for task in tasks}
    roots = {task.id for task in tasks if task.failure.reason == "LEASE_LOST"}
    while any(parents[each] for each in roots):
        roots = {parents[each] or each for each in roots}
    return roots
