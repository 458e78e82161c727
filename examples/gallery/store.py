"""The gallery's photos, in an SQLite file that the web app and the tasks share."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator

SCHEMA = """CREATE TABLE IF NOT EXISTS photos (
    id INTEGER PRIMARY KEY, owner TEXT NOT NULL, day TEXT NOT NULL DEFAULT (date('now')),
    original BLOB NOT NULL, thumbnail BLOB)"""


@contextlib.contextmanager
def transaction() -> Iterator[sqlite3.Connection]:
    path = os.environ.get("GALLERY_DATABASE", "gallery.db")
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute(SCHEMA)
        yield database
