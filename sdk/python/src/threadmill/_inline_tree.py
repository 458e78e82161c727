"""Runs a task and all that it forks under `testing.inline`, by the server's rules."""

import binascii
import json
from collections.abc import Callable, Generator, Iterator
from typing import Any

from threadmill._inline_task import Attempt, InlineHandler, InlineTask
from threadmill._types import Children, Progress

_MOST_CHILDREN = 100_000
_MOST_LEVELS = 32
_LONGEST_THEN_CHAIN = 100_000
_SIZE_LIMIT = 64 << 20  # The default of both limits.output_size and limits.payload_size.

_to_json = json.JSONEncoder(separators=(",", ":")).encode


class InlineTree:
    """`find` gives the handler with a name, if any. `on_end` is called as each task ends."""

    def __init__(self, find: Callable[[str], InlineHandler | None],
                 on_end: Callable[[InlineTask], None]) -> None:
        self._find = find
        self._on_end = on_end

    def attempts(self, task: InlineTask) -> Iterator[Attempt]:
        """Those of the whole tree, depth first. A chain through `then` is too long to recurse."""
        chain = [task]
        yield from task.attempts()
        while chain[-1].fork and (then := (yield from self._run_children(chain[-1]))):
            chain.append(then)
            yield from then.attempts()
        self._on_end(last := chain.pop())
        for parent in reversed(chain):
            if last.state == "succeeded":
                parent.state, parent.output = last.state, last.output
            else:
                _fail_for(parent, last)
            self._on_end(last := parent)

    def _run_children(self, parent: InlineTask) -> Generator[Attempt, None, InlineTask | None]:
        """Returns the fork's `then`, or ends the parent."""
        fork, parent.fork = parent.fork or {}, None
        if fault := self._fault_in(fork, parent):
            parent.fail("INVALID_FORK", fault)
            return None
        children = [self._task_of(request, parent, is_then=False) for request in fork["tasks"]]
        for child in children:
            if parent.state == "failed":
                child.state = "cancelled"
                self._on_end(child)
                continue
            yield from self.attempts(child)
            if child.state != "succeeded" and fork["on_failure"] == "cancel":
                _fail_for(parent, child)
        total, succeeded = len(children), sum(each.state == "succeeded" for each in children)
        parent.children = Children(total, succeeded, total - succeeded)
        parent.progress = Progress(1.0, f"{total} of {total} children have ended")
        return None if parent.state == "failed" else self._join(parent, children, fork["then"])

    def _join(self, parent: InlineTask, children: list[InlineTask],
              request: dict[str, Any] | None) -> InlineTask | None:
        if request:
            then = self._task_of(request, parent, is_then=True)
            then.options["results"] = results = list(map(_result_of, children))
            if len(_to_json(results)) + len(then.payload) <= _SIZE_LIMIT:
                return then
        elif len(output := b"[%b]" % b",".join(map(_element_of, children))) <= _SIZE_LIMIT:
            parent.state, parent.output = "succeeded", output
            return None
        limit = "limits.payload_size" if request else "limits.output_size"
        parent.fail("OUTPUT_TOO_LARGE",
                    f"the children's results are larger than {limit}, {_SIZE_LIMIT} bytes")
        return None

    def _fault_in(self, fork: dict[str, Any], parent: InlineTask) -> str:
        tasks = fork["tasks"]
        if len(tasks) > _MOST_CHILDREN:
            return f"the fork has {len(tasks)} tasks, and the limit is {_MOST_CHILDREN}"
        if tasks and parent.level >= _MOST_LEVELS:
            return f"forks are nested more than {_MOST_LEVELS} levels deep"
        if fork["then"] and parent.then_count >= _LONGEST_THEN_CHAIN:
            return f"a chain may have at most {_LONGEST_THEN_CHAIN} steps of then"
        if len(_to_json(fork)) > _SIZE_LIMIT:
            return f"the fork is larger than limits.output_size, {_SIZE_LIMIT} bytes"
        for name in {request["handler"] for request in (*tasks, fork["then"]) if request}:
            if not self._find(name):
                return f"no app has the handler {name!r}; pass inline a stand-in in `handlers`"
        return ""

    def _task_of(self, request: dict[str, Any], parent: InlineTask, *, is_then: bool) -> InlineTask:
        options = {"key": parent.options.get("key", ""),
                   "traceparent": parent.options.get("traceparent"), **request}
        handler = self._find(options.pop("handler"))
        assert handler
        task = InlineTask(handler, binascii.a2b_base64(options.pop("payload")), options, parent.id)
        task.level, task.then_count = parent.level + (not is_then), parent.then_count + is_then
        return task


def _fail_for(parent: InlineTask, child: InlineTask) -> None:
    """Of the levels below the child, the message names only the deepest, which has the cause."""
    is_nested = child.reason == "CHILD_FAILED"
    cause = child.message.split("CHILD_FAILED: ", 1)[-1] if is_nested else child.message
    parent.fail("CHILD_FAILED", f"child {child.id} ({child.handler.name}) ended as "
                                f"{child.state.upper()}: {child.reason}: {cause}")


def _result_of(child: InlineTask) -> dict[str, Any]:
    if child.state != "succeeded":
        return {"id": child.id, "error": child.message, "reason": child.reason,
                "state": child.state.upper()}
    result = {"id": child.id, "output": binascii.b2a_base64(child.output, newline=False).decode()}
    return result if child.handler.is_json else result | {"raw": True}


def _element_of(child: InlineTask) -> bytes:
    """What the output of a fork with no `then` has for the child."""
    if child.state == "succeeded" and child.handler.is_json:
        return child.output
    result = _result_of(child)
    return _to_json(result.get("output", result)).encode()
