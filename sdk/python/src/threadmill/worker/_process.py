"""Tells the worker's own process from those that it forks, and ends either at once."""

import contextlib
import os
import sys
import traceback
from collections.abc import Iterator
from typing import NoReturn

is_forked_child = False


def _note_fork() -> None:
    global is_forked_child
    is_forked_child = True


os.register_at_fork(after_in_child=_note_fork)


def exit_now(error: BaseException) -> NoReturn:
    """Ends the process as `error` would end a program, but waits for no other thread."""
    status = 1
    try:
        if not isinstance(error, SystemExit):
            traceback.print_exception(error)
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
