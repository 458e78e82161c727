"""Tells the worker's own process from those that it forks, and ends either at once."""

import contextlib
import importlib
import os
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from typing import NoReturn

_RUNNER_FILES = (os.path.dirname(os.path.dirname(__file__)) + os.sep, pkgutil.__file__,
                 os.path.dirname(importlib.__file__) + os.sep, "<frozen importlib")

is_forked_child = False


def _note_fork() -> None:
    global is_forked_child
    is_forked_child = True


def watch_forks() -> None:
    """Only a worker calls it. A test that runs tasks inline may itself be a forked process."""
    os.register_at_fork(after_in_child=_note_fork)


def report_of(error: BaseException) -> traceback.TracebackException:
    """Its traceback begins in the user's code, without the frames that led there."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_RUNNER_FILES):
        frames = frames.tb_next
    return traceback.TracebackException(type(error), error, frames, compact=True)


def exit_now(error: BaseException) -> NoReturn:
    """Ends the process as `error` would end a program, but waits for no other thread."""
    status = 1
    try:
        if not isinstance(error, SystemExit):
            print(*report_of(error).format(), sep="", end="", file=sys.stderr)
        elif isinstance(error.code, int | None):
            status = error.code or 0
        else:
            print(error.code, file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)


@contextlib.contextmanager
def exiting_on_error() -> Iterator[None]:
    """Otherwise one of the user's threads could keep alive a worker that answers nothing."""
    try:
        yield
    except BaseException as error:
        exit_now(error)
