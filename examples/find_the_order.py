"""Find how many earlier readings a real series depends on, and then model it with that many.

The series are the four channels of the short EEG recording that comes with matplotlib, which this needs.
The order is chosen on the first four fifths of each, and the models are judged on the rest.
"""

import numpy as np
from matplotlib import cbook

from online_markov import TransitionDensity, check_markov

CHANNELS = 4
HIGHEST_ORDER = 3
SIGNIFICANCE = 0.01


def find_order(values: np.ndarray) -> int:
    """The lowest order that the data do not reject."""
    for order in range(1, HIGHEST_ORDER + 1):
        p_value = check_markov(values, order).p_value
        print(f"  order {order}: p = {p_value:.2g}")
        if p_value > SIGNIFICANCE:
            break
    return order


def fit(values: np.ndarray, order: int) -> TransitionDensity:
    model = TransitionDensity(lag=list(range(1, order + 1)))
    model.learn_many(values)
    return model


recording = np.fromfile(cbook.get_sample_data("eeg.dat", asfileobj=False)).reshape(-1, CHANNELS)
for number, channel in enumerate(recording.T, 1):
    print(f"Channel {number}")
    past, future = np.split(channel, [len(channel) * 4 // 5])
    order = find_order(past)
    model = fit(past, order)
    gain = fit(past, 1).score_many(future).mean() - model.score_many(future).mean()
    print(
        f"  order {order} gains {gain:+.2f} nats a reading over order 1, on readings that it has not learned"
    )
    low, high = model.predict_one().interval(0.9)
    print(f"  the next reading should lie from {low:.2f} to {high:.2f}, and is {future[0]:.2f}")
