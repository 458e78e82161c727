"""What replicas that share a database know of one another."""

from harness import eventually


def test_each_replica_lists_the_others_and_their_runs_of_a_schedule(replica, database):
    config = {"schedules": {"rare": {"cron": "0 0 29 2 *"}}}
    first, second = replica(config), replica(config)
    task = first.call("RunSchedule", name="rare").task
    eventually(lambda: second.call("ListSchedules").schedules[0].last_task_id == task.id)

    def listed():
        return second.call("ListReplicas").replicas
    eventually(lambda: len(listed()) == 2 and sum(
        handler.succeeded_task_count for each in listed() for handler in each.handlers) == 1)
    assert [(each.instance, each.HasField("report_age")) for each in listed()] == [
        (second.call("Stats").instance, False), (first.call("Stats").instance, True)]

    first.crash()

    def is_forgotten():
        database.sql("UPDATE threadmill_replicas SET report_time = now() - interval '1 minute'")
        return len(database.sql("SELECT instance FROM threadmill_replicas")) < 2
    eventually(is_forgotten)
    assert len(listed()) == 1

    database.sql("ALTER TABLE threadmill_replicas RENAME TO elsewhere")
    reply = second.call("ListReplicas")
    assert (len(reply.replicas), reply.refusal.reason) == (1, "STORE_UNAVAILABLE")
