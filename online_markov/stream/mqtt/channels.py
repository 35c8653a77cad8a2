"""Which machine and channel a message's field or a topic belongs to."""

from online_markov.io.base import ReadOptions, fold, matches
from online_markov.io.header import COUNTER_NAME, TIME_NAME


def find_channel(levels: list[str], options: ReadOptions) -> tuple[str, str] | None:
    """The machine and the channel of a reading, or None if `--channels` and `--exclude` leave it out.

    Parameters
    ----------
    levels
        Those of its topic, then its key fields, then its own field if the message has one for each channel.
    """
    name = fold(levels[-1])
    is_bookkeeping = TIME_NAME.fullmatch(name) or COUNTER_NAME.fullmatch(name)
    if is_bookkeeping and not is_named(levels[-1], options):
        return None
    for glob in options.channels or ("*",):
        if (depth := _machine_depth(levels, glob)) is not None:
            channel = "/".join(levels[depth:])
            if any(
                matches(channel, out) or _machine_depth(levels, out) is not None for out in options.exclude
            ):
                return None
            return "/".join(levels[:depth]), channel
    return None


def is_named(name: str, options: ReadOptions) -> bool:
    """Whether `--channels` gives this name outright, with no wildcard."""
    return fold(name) in {fold(glob.rpartition("/")[2]) for glob in options.channels}


def _machine_depth(levels: list[str], glob: str) -> int | None:
    """How many levels name the machine, if a glob fits: all but the last, or one for each of its slashes."""
    if matches(levels[-1], glob):
        return len(levels) - 1
    *machine, channel = ["*" if level in ("+", "#") else level for level in glob.split("/")]
    depth = len(machine)
    fits = 0 < depth < len(levels) and all(map(matches, levels, machine))
    return depth if fits and matches("/".join(levels[depth:]), channel) else None
