"""One SubmitStream."""

import asyncio
import collections
import itertools
from collections.abc import Callable
from typing import Any

from threadmill._connection import Connection
from threadmill._errors import Disconnected, Error, Refused
from threadmill._submission import Submission
from threadmill._wire import MESSAGES

LARGEST_ITEM = 1 << 20

# It gets the submission, and its ended task's message or an `Error`.
OnAnswer = Callable[[Any, Any], object]


class Stream:
    def __init__(self, connection: Connection, traceparent: str | None) -> None:
        self.connection = connection
        self._call = connection.open("stream_stream", "SubmitStream", traceparent=traceparent)
        self._unsent: collections.deque[tuple[Submission, OnAnswer]] = collections.deque()
        self._sent: dict[int, tuple[Submission, OnAnswer]] = {}  # By index.
        self._indexes = itertools.count()
        self._is_ending = False
        self._has_news = asyncio.Event()
        self._writer = asyncio.create_task(self._write())
        self.reader = asyncio.create_task(self._read())

    def add(self, submission: Submission, on_answer: OnAnswer) -> None:
        self._unsent.append((submission, on_answer))
        self._has_news.set()

    async def submit(self, submission: Submission) -> Any:
        """Gives the ended task's message."""
        future = asyncio.get_running_loop().create_future()
        self.add(submission, lambda _, answer: None if future.done() else future.set_result(answer))
        if isinstance(answer := await future, Error):
            raise answer
        return answer

    def end(self) -> None:
        """The server still answers what it has."""
        self._is_ending = True
        self._has_news.set()

    async def _write(self) -> None:
        while self._unsent or not self._is_ending:
            if requests := self._take_batch():
                await self._call.write(MESSAGES["SubmitStreamRequest"](items=requests))
            elif not self._is_ending:
                self._has_news.clear()
                await self._has_news.wait()
        await self._call.write(None)

    def _take_batch(self) -> list[Any]:
        requests = []
        size = 0
        while self._unsent and size < LARGEST_ITEM:
            submission, _ = item = self._unsent.popleft()
            if not submission.is_abandoned:
                self._sent[next(self._indexes)] = item
                submission.sends += 1
                submission.is_unanswered = True
                requests.append(submission.request)
                size += submission.request.ByteSize()
        return requests

    async def _read(self) -> None:
        failure: Error = Disconnected("CONNECTION_LOST", "the stream ended early")
        try:
            async for response in self._call:
                for result in response.results:
                    submission, on_answer = self._sent.pop(result.index)
                    submission.is_unanswered = False
                    on_answer(submission, _answer_in(result))
        except Error as error:
            failure = error
        finally:
            self._call.close()
            self._writer.cancel()
            for submission, on_answer in self._sent.values():
                submission.is_unanswered = False
                on_answer(submission, type(failure)(*failure.args))
            if isinstance(failure, Disconnected):  # What was never sent is safe to repeat.
                failure = Disconnected("UNREACHABLE", failure.message)
            for submission, on_answer in self._unsent:
                on_answer(submission, type(failure)(*failure.args))


def _answer_in(result: Any) -> Any:
    if not result.HasField("refusal"):
        return result.task
    return Refused(result.refusal.reason, result.refusal.message, result.refusal.task_id)
