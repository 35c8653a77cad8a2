"""Messages to publish, and the commands run in this process."""

import json

import numpy as np
from click.testing import CliRunner

from online_markov.cli import main

START = 1_700_000_000


def readings(numbers, topic="plant/a"):
    """One message a second, whose value is its number."""
    return [(topic, {"time": START + i, "value": i}) for i in numbers]


def shifted(topic="plant/a"):
    """1,500 messages a minute apart, of which numbers 1,000 to 1,039 are far too high."""
    values = np.random.default_rng(0).normal(20, 1, 1500)
    values[1000:1040] += 30
    return [(topic, {"time": START + 60 * i, "value": round(x, 3)}) for i, x in enumerate(values.tolist())]


def write_log(folder, messages):
    """The same readings as a file."""
    path = folder / "log.jsonl"
    path.write_text("".join(json.dumps({"sensor": key, **fields}) + "\n" for key, fields in messages))
    return path


def command(*words, code=0, **options):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False, **options)
    assert result.exit_code == code, result.stderr
    return result


def events_of(*words):
    """The JSON rows that a command writes."""
    return [json.loads(line) for line in command(*words).stdout.splitlines()]
