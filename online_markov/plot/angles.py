"""An angle that crosses the end of its range would fill its panel with strokes, so it is drawn unwrapped."""

from dataclasses import replace

import numpy as np

from online_markov.plot.feed import TURN, Feed


def with_centres(feed: Feed) -> Feed:
    """The feed, with the usual direction of each angle, around which `Feed.drawn` lays its readings."""
    angles = [place for place, channel in enumerate(feed.channels) if channel.kind == "angle"]
    if not angles:
        return feed
    resultants = np.zeros(len(angles), complex)
    is_signed = np.zeros(len(angles), bool)
    for rows in feed.chunks():
        degrees = rows["values"][:, angles]
        resultants += np.nansum(np.exp(1j * np.radians(degrees)), axis=0)
        is_signed |= (degrees < 0).any(axis=0)
    means = np.angle(resultants, deg=True)  # circular means, from -180 to 180
    centres = np.where(is_signed, means, means % TURN)  # so that most readings are drawn as they came
    return replace(feed, centres=dict(zip(angles, centres.tolist(), strict=True)))
