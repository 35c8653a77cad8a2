import numpy as np

from online_markov import TransitionDensity


def learned(values, *args, **settings):
    model = TransitionDensity(*args, **settings)
    model.learn_many(values)
    return model


def scores(model, values):
    """Score, then learn, each reading."""
    found = []
    for x in values:
        found.append(model.score_one(x))
        model.learn_one(x)
    return np.array(found)


def replaced(values, at, value):
    values = values.copy()
    values[at] = value
    return values
