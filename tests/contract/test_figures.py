"""What ListReplicas says of the replica that answers."""

import socket

from programs import only, sh


def test_a_replica_counts_each_handlers_outcomes_and_times(serve, has_journal):
    server = serve(only(sh("echo logged >&2; grep -q ok")))
    for payload in (b"ok", b"ok", b"no"):
        server.submit(payload=payload)
    reply = server.call("ListReplicas")
    [replica] = reply.replicas
    assert (replica.instance, replica.host) == (server.call("Stats").instance, socket.gethostname())
    [handler] = replica.handlers
    assert (handler.name, handler.succeeded_task_count, handler.failed_task_count) == (
        "default", 2, 1)
    for buckets in (handler.run_times, handler.queue_times):
        assert sum(bucket.count for bucket in buckets) == 3
    assert replica.HasField("journal") == has_journal == replica.journal.up
    assert (replica.journal.size > 0) == has_journal
    assert replica.instance.encode() in server.cli("replica", "list").stdout
    for omit_logs, log in ((False, b"logged\n"), (True, b"")):
        assert {task.log for task in server.call("ListTasks", omit_logs=omit_logs).tasks} == {log}
