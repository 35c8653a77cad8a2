"""From the options that were given, and the settings that a state has, to those of each sensor."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence

import click

from online_markov.cli.settings import Settings
from online_markov.detect.detector import MarkovDetector
from online_markov.fleet import settings as of_fleet
from online_markov.fleet.fleet import Fleet
from online_markov.fleet.rules import Rule, Rules
from online_markov.io.base import InputError, ReadOptions, fold, show
from online_markov.io.log import Log


def combine(given: Settings, saved: of_fleet.Settings | None = None) -> of_fleet.Settings:
    """The settings for a run. Those that were not given stay as saved, unless there is a `--config`."""
    saved = saved or of_fleet.Settings(MarkovDetector())
    named = of_fleet.plain_settings(saved.model)
    rules = [Rule(*rule) for rule in given.rules]
    if given.config:
        named = {name: named[name] for name in of_fleet.FIXED}
    else:
        replaced = {rule._replace(value=None) for rule in rules}
        kept = [rule for rule in saved.rules.entries if rule.setting not in given.detector]
        rules = [rule for rule in kept if rule._replace(value=None) not in replaced] + rules
    named |= given.detector
    if named.pop("frozen", False):
        rules.insert(0, Rule("frozen", True))
    try:
        return of_fleet.Settings(
            MarkovDetector(**named),
            given.shared_by or saved.shared_by,
            dataclasses.replace(saved.rules, entries=tuple(rules)),
        )
    except (TypeError, ValueError) as error:
        raise click.UsageError(str(error)) from None


def with_states(reading: ReadOptions, settings: of_fleet.Settings) -> ReadOptions:
    """The options for reading a log, with the columns in which labels are expected."""
    kind = settings.common.named["kind"]
    kinds = kind if isinstance(kind, dict) else {"*": kind}
    globs = [str(column) for column, its in kinds.items() if its == "state"]
    rules = settings.rules.entries
    globs += [rule.channel for rule in rules if rule[:2] == ("kind", "state") and rule.channel]
    return dataclasses.replace(reading, states=tuple(globs))


def with_columns(given: Settings, log: Log, fleet: Fleet | None) -> Settings:
    """The options with a name for each COL that is a position. One that matches nothing is refused."""
    names = list(log.value_columns.values())
    by_position = {str(place): name for place, name in log.value_columns.items()}
    rules = [
        rule._replace(channel=by_position[rule.channel])
        if rule.channel in by_position and not any(map(rule.fits_channel, names))
        else rule
        for rule in map(Rule._make, given.rules)
    ]
    given = dataclasses.replace(given, rules=tuple(rules))
    if not log.keyed or len(names) > 1 or log.channels:
        require_columns(given, names, log.name)
    elif not log.live:  # each key is one sensor, as a topic is, so a COL may be its last levels
        require_columns(given, names, log.name, itertools.chain(map(str, fleet or ()), log.scan_keys()))
    return given


def require_columns(given: Settings, names: Sequence[str], source: str, keys: Iterable[str] = ()) -> None:
    """Refuse a COL for all sensors that matches none of these columns and none of these keys."""
    unmatched = [rule for rule in map(Rule._make, given.rules) if rule.channel and rule.sensors == "*"]
    for name in itertools.chain(names, keys):
        unmatched = [rule for rule in unmatched if not rule.fits_channel(name)]
        if not unmatched:
            return
    setting, _, _, channel = unmatched[0]
    raise InputError(
        f"{source}: {show(channel)} in --{setting.replace('_', '-')} matches none of the columns of "
        f"readings, which are {show(list(names))}" + (", and no sensor" if keys else "")
    )


def configure(fleet: Fleet, given: Settings, columns: Sequence[str]) -> list[str]:
    """Give a fleet the settings for a run, and return what has changed, in sentences.

    Parameters
    ----------
    columns
        The names of the columns of readings, if each is a sensor. `note_columns` must have had them.
    """
    wanted = combine(given, fleet.settings)
    known = [*wanted.rules.columns, *fleet.notes.get("columns", ())]
    bare_column = fleet.notes.get("column", wanted.rules.bare_column)
    if len(columns) > 1:
        known += map(fold, columns)
    elif columns and fold(columns[0]) not in known:
        bare_column = columns[0]
    rules = Rules(wanted.rules.entries, tuple(dict.fromkeys(filter(None, known))), bare_column)
    return fleet.configure(wanted.model, wanted.shared_by, rules)


def unused(fleet: Fleet, given: Settings) -> list[str]:
    """A sentence for each section or COL that was given and has matched no sensor."""
    targets = {(rule.sensors, rule.channel) for rule in fleet.unused_rules()} if given.rules else set()
    sentences = []
    for _, _, sensors, channel in given.rules:
        if (sensors, channel) in targets:
            where = [show(channel)] * bool(channel) + [f"the section {show(sensors)}"] * (sensors != "*")
            sentences.append(f"Nothing so far matches {' in '.join(where)}, so its settings have no effect.")
    return list(dict.fromkeys(sentences))
