"""with_postgres.py PROGRAM ARGUMENT...: runs a test program beside a PostgreSQL of its own."""

import os
import subprocess
import sys

import postgres

with postgres.running(fsync="off") as cluster:
    url = cluster.database().url.partition("&options")[0]
    done = subprocess.run(sys.argv[1:], env={**os.environ, "THREADMILL_TEST_DATABASE": url})
sys.exit(done.returncode)
