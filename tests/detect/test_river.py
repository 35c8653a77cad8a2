import pickle

import numpy as np
import pytest
from river import compose, evaluate, metrics, preprocessing

from online_markov import AlarmFilter, MarkovDetector, from_bytes
from online_markov.detect import core
from tests import processes
from tests.river_checks import check_estimator


@pytest.mark.parametrize("model", [MarkovDetector(), AlarmFilter(MarkovDetector())], ids=type)
def test_river_checks(model):
    check_estimator(model)


def test_progressive_validation():
    labels = np.random.default_rng(0).random(5_000) < 0.003
    labels[:200] = False
    rows = [({"v": x}, bool(y)) for x, y in zip(processes.ar(0.8, 5_000) + 8 * labels, labels, strict=True)]
    metric = evaluate.progressive_val_score(rows, MarkovDetector(), metrics.ROCAUC())
    assert metric.get() > 0.95


def flagged(guard, values):
    flags = []
    for x in values.tolist():
        flags.append(guard.classify(guard.score_one({"v": x})))
        guard.learn_one({"v": x})
    return np.array(flags)


def test_the_filter_flags_at_its_rate_and_recovers_from_a_level_shift():
    values = processes.ar(0.9, 60_000, 1) + 20 * (np.arange(60_000) >= 30_000)
    flags = flagged(AlarmFilter(MarkovDetector(1e-2)), values)
    assert flags[30_000]
    for stretch in (flags[:30_000], flags[35_000:]):
        assert 1e-2 / 2 <= stretch.mean() <= 1e-2 * 1.25


def test_the_filter_lets_a_silenced_direction_through():
    guard = AlarmFilter(MarkovDetector(direction="up"))
    flagged(guard, processes.ar(0.5, 1_000))
    guard = from_bytes(guard.to_bytes())
    assert [guard.classify(guard.score_one(x)) for x in (-20.0, 20.0)] == [False, True]


def test_the_filter_keeps_its_verdict_when_saved():
    guard = AlarmFilter(MarkovDetector())
    flagged(guard, np.r_[processes.ar(0.5, 1_000), 30.0])
    assert guard.verdict.alarm and from_bytes(guard.to_bytes()).verdict == guard.verdict


def test_a_protected_detector_never_adopts_a_flagged_level():
    values = processes.ar(0.5, 4_000) + 20 * (np.arange(4_000) >= 2_000)
    assert flagged(AlarmFilter(MarkovDetector(), protect_anomaly_detector=True), values)[-500:].all()
    assert not flagged(AlarmFilter(MarkovDetector()), values)[-500:].any()


def test_the_filter_takes_a_pipeline():
    guard = AlarmFilter(compose.Select("v") | MarkovDetector())
    for x in processes.ar(0.5, 1_000).tolist():
        guard.learn_one({"v": x, "site": "north"})
    guard = pickle.loads(pickle.dumps(guard))
    assert [guard.classify(guard.score_one({"v": x, "site": "north"})) for x in (0.0, 30.0)] == [False, True]
    with pytest.raises(TypeError, match="pipeline that ends in one"):
        AlarmFilter(compose.Select("v") | preprocessing.StandardScaler())


def test_in_mid_pipeline_later_steps_learn_exactly_what_was_not_flagged():
    values = processes.ar(0.5, 3_000, 2)
    values[[1_000, 2_500]] = 65_535
    flags = flagged(AlarmFilter(MarkovDetector()), values)
    scaler = preprocessing.StandardScaler()
    pipeline = AlarmFilter(MarkovDetector()) | scaler
    for x in values.tolist():
        pipeline.learn_one({"v": x})
    assert flags[[1_000, 2_500]].all()
    assert scaler.counts["v"] == np.sum(~flags) and scaler.means["v"] == pytest.approx(values[~flags].mean())


def test_a_filter_explains_only_the_verdict_that_it_keeps(monkeypatch):
    guard = AlarmFilter(MarkovDetector(), protect_anomaly_detector=True)
    guard.anomaly_detector.update_many({"v": np.random.default_rng(0).normal(size=1_000)})
    explained = []
    explain = core.explain
    monkeypatch.setattr(core, "explain", lambda *args: explained.append(1) or explain(*args))
    assert guard.classify(guard.score_one({"v": 100.0})) and not explained
    guard.learn_one({"v": 100.0})
    assert guard.verdict.contributions == {"v": 1.0} and len(explained) == 1
