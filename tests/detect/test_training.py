"""The simulators and the fit behind the head, on a scale that takes seconds."""

import numpy as np
import pytest

from online_markov.detect import head, reasons, tables
from online_markov.detect.catalogue import COUNT
from training.detector import examples, faults, healthy, machines, network


def test_feeds_are_finite_but_for_gaps_and_follow_their_seed():
    for seed in range(60):
        first, again = (healthy.feed(np.random.default_rng(seed), 2_000) for _ in range(2))
        np.testing.assert_array_equal(first.values, again.values)
        assert first.values.shape == (2_000, 1) and not np.isinf(first.values).any()


def test_every_fitted_reason_has_faults_and_each_changes_its_feed():
    rng, found = np.random.default_rng(0), set()
    for _ in range(40):
        site = faults.Site(machines.machine(rng, 4_000, 3), 0, 3_000)
        for _ in range(12):
            if fault := faults.plant(rng, site, faults.draw_maker(rng, True), 1):
                found.add(fault.reason)
                assert (fault.values != site.ahead[: len(fault.values)]).any()
    assert found == set(range(reasons.SPIKE, reasons.FITTED_REASONS + 1))


@pytest.mark.parametrize("with_context", [True, False])
def test_the_fit_finds_faults_that_only_t_n_shows_unless_it_is_denied_t_n(with_context):
    rng = np.random.default_rng(0)
    fine, bags = rng.random((4_000, head.INPUTS)), rng.random((200, examples.BAG, head.INPUTS))
    bags[..., tables.CONDITIONAL * COUNT :][..., :COUNT] += 1
    labels = np.full(bags.shape[:2], reasons.STUCK - 1, np.int8)
    toy = examples.Examples(examples.packed(fine), np.ones(len(fine)), examples.packed(bags), labels)
    weights = network.fit(rng, toy, 200, with_context)[0]
    outputs = network.forward([weights[name].T for name in head.WEIGHTS.names], bags[:, 0])[-1]
    assert (outputs[:, head.EVIDENCE].mean() > 0) == with_context
    assert (outputs[:, head.FIRST_REASON :].argmax(axis=1) == reasons.STUCK - 1).all()
