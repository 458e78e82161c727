"""Finding handlers and tasks."""

import json

from programs import sh


def test_handlers_are_listed_without_their_programs(serve):
    server = serve({"handlers": {"secret": sh("hunter2", env={"A": "hunter2"}, params={
        "n": {"pattern": "[0-9]", "default": 1}, "who": None})}})
    [handler] = server.call("ListHandlers").handlers
    assert (handler.name, handler.pool, handler.kind) == ("secret", "default", "command")
    assert [(p.name, p.required, p.default_value) for p in handler.params] == [
        ("n", False, "1"), ("who", True, "")]
    assert "hunter2" not in str(handler)
    assert server.cli("handler", "list").stdout.split()[-2:] == [b"n=1", b"who"]


def test_a_listing_is_narrowed_by_each_field_in_either_order(serve):
    server = serve({"handlers": {"default": {"builtin": "echo"}, "bad": sh("exit 1")}})
    tasks = [server.submit("bad" if i % 3 == 0 else "", key=str(i % 2), request_id=f"r{i}")
             for i in range(8)]
    tasks.append(server.cancel(server.submit(wait=False, delay={"seconds": 3600})))
    ids = [task.id for task in tasks]

    def found(newest_first, **fields):
        token, numbers = "", []
        while True:
            page = server.call("ListTasks", page_size=2, page_token=token,
                               newest_first=newest_first, **fields)
            numbers += [ids.index(task.id) for task in page.tasks]
            if not (token := page.next_page_token):
                return numbers
    failed = "TASK_STATE_FAILED"
    for fields, expected in [
            ({}, list(range(9))), ({"filter": {"handler": "bad"}}, [0, 3, 6]),
            ({"filter": {"key": "1", "handler": "default"}}, [1, 5, 7]),
            ({"filter": {"request_id": "r4"}}, [4]), ({"filter": {"request_id": "r"}}, []),
            ({"filter": {"ids": [ids[7], "nope", ids[2], ids[5]]}}, [2, 5, 7]),
            ({"filter": {"ids": ["nope"]}}, []),
            ({"filter": {"failure_reason": "CANCELLED"}}, [8]),
            ({"filter": {"states": [failed, "TASK_STATE_CANCELLED"]}}, [0, 3, 6, 8]),
            ({"state": failed, "filter": {"key": "0"}}, [0, 6]),
            ({"state": failed, "filter": {"states": ["TASK_STATE_QUEUED"]}}, []),
            ({"filter": {"created_after": tasks[2].create_time,
                         "created_before": tasks[5].create_time}}, [3, 4])]:
        assert (found(False, **fields), found(True, **fields)) == (expected, expected[::-1]), fields
    listed = server.cli("task", "list", "--reason", "exit_code", "--newest-first", "--json").stdout
    assert [json.loads(line)["id"] for line in listed.splitlines()] == ids[6::-3]
