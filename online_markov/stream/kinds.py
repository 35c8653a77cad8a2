"""Values that do not fit their channel's kind. A detector would refuse them, and a stream must go on."""

import dataclasses

import numpy as np

from online_markov.detect.detector import MarkovDetector
from online_markov.fleet.keys import group
from online_markov.fleet.rows import by_model
from online_markov.fleet.settings import Settings
from online_markov.io.batch import Batch


def find_misfits(settings: Settings, batch: Batch) -> np.ndarray:
    """A mask of the batch's values, or labels, that their detectors would refuse."""
    misfits = np.zeros(batch.values.shape, bool)
    if batch.labels is None and not settings.kinds & {"counter", "angle"}:
        return misfits
    alike = {settings.common.model: np.arange(len(batch))}
    if settings.rules.entries:
        models = by_model(settings, group(batch.keys, len(batch)), batch.channels)
        alike = {model: np.concatenate([rows for _, rows in its]) for model, its in models.items()}
    for model, rows in alike.items():
        for place, channel in enumerate(batch.channels or [None]):
            cells = (rows, place) if batch.channels else rows
            misfits[cells] = _out_of_range(model, channel, batch.values[cells])
            if batch.labels is not None:
                labels = batch.labels[cells].tolist()
                if refused := {label for label in set(labels) if not model.fits(channel, label)}:
                    misfits[cells] |= np.array([label in refused for label in labels])
    return misfits


def without(batch: Batch, misfits: np.ndarray) -> Batch:
    """The batch less those values. A machine's row stays, with those channels missing."""
    if not batch.channels:
        return batch[~misfits]
    labels = None if batch.labels is None else np.where(misfits, np.array(None), batch.labels)
    return dataclasses.replace(batch, values=np.where(misfits, np.nan, batch.values), labels=labels)


def _out_of_range(model: MarkovDetector, channel: str | None, values: np.ndarray) -> np.ndarray:
    finite = values[np.isfinite(values)]
    # What fits a kind is an interval, so the two extremes can clear all the rest.
    if not len(finite) or (model.fits(channel, finite.min()) and model.fits(channel, finite.max())):
        return np.zeros(len(values), bool)
    return np.array([not model.fits(channel, value) for value in values.tolist()])
