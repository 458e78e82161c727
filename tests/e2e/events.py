"""Reading the events of Run and WatchTask."""

from harness import state


class Watcher:
    """Keeps what a call has shown so far, and checks that its chunks fit together."""

    def __init__(self, call, attempt=0, output=b""):
        self.call = call
        self.tasks, self.progress, self.log = [], [], b""
        self.attempt, self.output, self.restarts = attempt, bytearray(output), 0

    @property
    def states(self):
        return [state(task) for task in self.tasks]

    def take(self, event):
        kind = event.WhichOneof("kind")
        assert self.tasks or kind == "task"
        self.last_kind = kind
        if kind == "task":
            assert not event.task.output and not event.task.log
            self.tasks.append(event.task)
        if kind == "progress" or event.task.HasField("progress"):
            progress = event.progress if kind == "progress" else event.task.progress
            self.progress.append((progress.fraction, progress.message))
        self.log += event.log
        if kind == "output":
            if event.output.attempt != self.attempt:
                self.restarts += bool(self.output)
                self.attempt, self.output = event.output.attempt, bytearray()
            assert event.output.offset == len(self.output) and len(event.output.data) <= 1 << 20
            self.output += event.output.data

    def until(self, condition):
        while not condition(self):
            self.take(next(self.call).event)
        return self

    def to_end(self):
        for response in self.call:
            self.take(response.event)
        assert self.last_kind == "task" and self.tasks[-1].HasField("end_time")
        return self
