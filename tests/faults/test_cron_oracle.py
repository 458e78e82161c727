"""The next times that `threadmill check` prints, beside croniter's, over seeded expressions."""

import datetime
import json
import random
import time

import pytest
from croniter import croniter
from harness import run


def field(dice, least, most, names=()):
    def value(number):
        return names[number - least] if names and dice.random() < 0.5 else str(number)
    first, last = sorted(dice.sample(range(least, most), 2))
    step = dice.randint(2, 7)
    return dice.choice(["*", "*", f"*/{step}", value(first), f"{value(first)}-{value(last)}",
                        f"{first}-{last}/{step}", f"{last},{first}"])


def expression(dice):
    """It avoids where croniter differs: it has its own rule for clock changes, takes seconds, L, #,
    5/2 and falling ranges, and lets a day or weekday such as */2 match without the other field."""
    day, weekday = field(dice, 1, 29), field(dice, 0, 6, "sun mon tue wed thu fri".split())
    if "*" not in (day, weekday) and "*" in day + weekday:
        return expression(dice)
    month = field(dice, 1, 12, "jan feb mar apr may jun jul aug sep oct nov".split())
    return " ".join([field(dice, 0, 59), field(dice, 0, 23), day, month, weekday])


@pytest.mark.parametrize("seed", range(8))
def test_next_times_agree_with_croniter(tmp_path, skewed, seed):
    dice = random.Random(seed)
    now = datetime.datetime(2027, 1, 1, 0, 0, 5, tzinfo=datetime.timezone.utc) + datetime.timedelta(
        minutes=dice.randrange(4 * 365 * 24 * 60))
    lines = {f"s{i:03}": expression(dice) for i in range(250)}
    file = tmp_path / "threadmill.yaml"
    file.write_text(json.dumps({"schedules": {name: {"cron": lines[name]} for name in lines}}))
    printed = run("check", file, launcher=skewed(now.timestamp() - time.time())).stdout.decode()
    for line, said in zip(lines.values(), printed.splitlines()[1:], strict=True):
        oracle = croniter(line, now)
        assert said.split()[-3:] == [
            oracle.get_next(datetime.datetime).isoformat() for _ in range(3)], line
