"""Detectors saved by version 0.1.0 go on with what they had learned. released/record.py made the files."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import online_markov as om

FOLDER = Path(__file__).parent / "released"
LATER = dict(np.load(FOLDER / "later.npz"))
TIMES = LATER["first_time"] + 60.0 * np.arange(3_000)


def load(name):
    return om.load(FOLDER / f"{name}.state")


@pytest.mark.parametrize("name", ["heavy", "incident", "frozen", "counter"])
def test_settings_counters_and_incidents_are_kept_and_the_rate_holds(name):
    detector, values = om.from_bytes(load(name).to_bytes()), LATER[f"{name}_values"]
    assert (detector.false_alarm_rate, detector.min_deviation) == ("1/7d", 0.01)
    assert detector.frozen == (name == "frozen") and detector.threshold == pytest.approx(60 / 604_800)
    assert detector.counts["readings"] == 20_000 * len(detector.channels)
    assert [incident.start for incident in detector.incidents] == LATER[f"{name}_starts"].tolist()
    verdicts = detector.update_many(values, TIMES)
    assert verdicts.ready.all() and verdicts.alarm.sum() <= 2 and np.mean(verdicts.incident > 0) < 0.05


@pytest.mark.parametrize("name", ["heavy", "incident", "frozen", "counter"])
def test_a_fault_is_caught_straight_away(name):
    detector, values = load(name), LATER[f"{name}_values"]
    detector.update_many(values[:200], TIMES[:200])
    assert detector.update_many(values[200:201] + 80, TIMES[200:201]).alarm[0]


def test_the_transition_density_is_the_one_that_was_learned():
    surprise = load("heavy").update_many(LATER["heavy_values"][:50], TIMES[:50]).surprise
    np.testing.assert_allclose(surprise, LATER["heavy_surprise"], rtol=1e-9)


def test_the_law_of_the_misses_rests_on_more_than_the_saved_history():
    own = load("heavy")._core.channels["tables"][0]
    k = om.detect.catalogue.OF_MISS
    assert own["above"][k, -1, 0] > 3 * 2_048
    assert own["centre"][k] == pytest.approx(1.1, abs=0.1)  # the mean absolute value of a t with 3 degrees


def test_an_open_incident_goes_on_without_a_second_alarm():
    for detector in (
        load("incident"),
        pickle.loads((FOLDER / "filter.pickle").read_bytes()).anomaly_detector,
    ):
        number = detector.incidents[-1].number
        verdicts = detector.update_many(LATER["incident_values"][:200], TIMES[:200])
        assert (
            (verdicts.incident[:20] == number).all()
            and not verdicts.alarm.any()
            and not verdicts.incident[-1]
        )
        assert detector.incidents[-1].reason == "level shift"


def test_a_counter_is_recognised_in_the_saved_history():
    assert load("counter").kinds == {None: "counter"}
