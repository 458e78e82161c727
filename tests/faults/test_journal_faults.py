"""A server with a journal is killed again and again under load, with or without its power.

JOURNAL_SEED chooses the load and the moments. The timing of threads still varies from run to run.
"""

import contextlib
import os
import random

import pytest
from disk import Disk
from harness import Server
from journal_model import Model, Violation

SEED = int(os.environ.get("JOURNAL_SEED", "1"))


def torture(tmp_path, disk, kills, cuts_power, after_kill=lambda: None):
    dice = random.Random(SEED)
    model = Model(tmp_path)

    def start():
        return contextlib.closing(Server(tmp_path, model.config(disk.folder),
                                         launcher=disk.launcher))
    if cuts_power:
        disk.record_syncs()
    for _ in range(kills):
        with start() as server:
            model.check_restart(server)
            model.load_and_kill(server, dice)
        if cuts_power:
            disk.cut_power(dice)
        after_kill()
    with start() as server:
        outcomes = model.check_end(server, counts_runs=not cuts_power)
    print(f"seed {SEED}, {kills} kills, {len(model.tasks)} tasks: {dict(outcomes)}")
    return outcomes


@pytest.mark.parametrize("kills, cuts_power", [(300, False), (100, True)], ids=["kill", "power"])
def test_every_acknowledged_task_has_its_one_outcome(tmp_path, kills, cuts_power):
    outcomes = torture(tmp_path, Disk(tmp_path), kills, cuts_power)
    # Otherwise the kills have missed what they are meant to hit.
    assert all(outcomes[kind] for kind in ("INTERRUPTED", "redelivered", "CANCELLED", "EXIT_CODE"))


def test_kills_find_a_server_that_does_not_record_its_starts(tmp_path):
    disk = Disk(tmp_path)
    disk.begin("forgets", "/starts")
    with pytest.raises(Violation, match=r"ran \d+ times"):
        torture(tmp_path, disk, 80, cuts_power=False)


def test_kills_find_a_server_that_loses_its_latest_commits(tmp_path):
    disk = Disk(tmp_path)
    with pytest.raises(Violation, match="acknowledged and is lost"):
        torture(tmp_path, disk, 20, cuts_power=False,
                after_kill=(disk.folder / "journal.db-wal").unlink)


@pytest.mark.parametrize("ending, symptom", [
    ("-wal", "acknowledged and is lost|changed its outcome"),
    ("/files", "which is missing"), (".payload", "is cut short|is wrong|START_FAILED")])
def test_power_cuts_find_a_server_that_skips_a_sync(tmp_path, ending, symptom):
    disk = Disk(tmp_path)
    disk.begin("lies", ending)
    with pytest.raises(AssertionError, match=symptom):
        torture(tmp_path, disk, 30, cuts_power=True)
