"""River's `check_estimator`, with no download."""

import itertools
from unittest import mock

import numpy as np
from river import checks, datasets

from tests import processes


class Sensors:
    """Stands in for the CreditCard set: five channels, V1 to V5, which all spike on labelled readings."""

    def take(self, n):
        labels = np.arange(n) % 97 == 96
        columns = [processes.ar(0.8, n, seed) + 9.0 * labels for seed in range(5)]
        names = [f"V{i + 1}" for i in range(len(columns))]
        rows = (dict(zip(names, row, strict=True)) for row in np.transpose(columns).tolist())
        return itertools.islice(zip(rows, labels.tolist(), strict=True), n)


def check_estimator(model, skips=None):
    """Run each of River's checks on a clone of `model`. `skips` maps a check's name to the reason.

    Anomaly detectors are fed features V1 to V5, so give one that reads a single feature `on="V1"`.
    """
    skips = skips or {}
    assert all(skips.values()), "each skip needs a reason"
    assert set(model._unit_test_skips()) <= set(skips), "the model skips a check with no reason given here"
    with mock.patch.object(datasets, "CreditCard", Sensors):
        found = list(checks.yield_checks(model))
    assert set(skips) <= {check.__name__ for check in found}, "a skip names no check"
    for check in found:
        if check.__name__ not in skips:
            check(model.clone())
