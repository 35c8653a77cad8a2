import numpy as np

from online_markov import MarkovForecaster
from tests import processes


def trained(values, t=None, **settings):
    model = MarkovForecaster(**settings)
    model.learn_many(values, t)
    return model


def log_densities(values, start=0, xs=None, t=None, model=None):
    """The log density of each reading from `start` on, asked before it is learned."""
    model, logs = model or MarkovForecaster(), []
    for i, y in enumerate(np.asarray(values).tolist()):
        x, time = None if xs is None else xs[i], None if t is None else t[i]
        if i >= start:
            logs.append(model.predict_dist_one(x, time).logpdf(y))
        model.learn_one(y, x, time)
    return np.array(logs)


def integral(forecast, moment=0):
    """The integral of y**moment × density by the midpoint rule, on cells that follow the mass."""
    shares = 1 / (1 + np.exp(-np.linspace(-16, 16, 4_001)))
    edges = forecast.ppf(shares)
    middles = (edges[1:] + edges[:-1]) / 2
    return np.sum(middles**moment * forecast.pdf(middles) * np.diff(edges))


def futures(law, x, steps, count, seed):
    """Where the true process may be, some steps after x."""
    rng = np.random.default_rng(seed)
    for _ in range(steps):
        mean, sd = processes.LAWS[law](x)
        x = mean + sd * rng.standard_normal(count) + (law == "bimodal") * rng.choice([-1, 1], count)
    return x


def noise(n, seed=0):
    return np.random.default_rng(seed).standard_normal(n)


def rain(n, seed=0):
    """Exactly zero in dry spells, which last for a while."""
    wet = np.convolve(noise(n + 9, seed), np.ones(10), "valid") > 3
    return wet * np.random.default_rng(seed + 1).exponential(1.0, n)


def sun(days, seed=0):
    """A solar panel's hourly watts, exactly zero at night, and the share of light that clouds let by."""
    clear = 0.2 + 0.8 / (1 + np.exp(-1 - 2 * processes.ar(0.9, 24 * days, seed)))
    return 900 * np.maximum(np.sin((np.arange(24 * days) - 6.5) * np.pi / 12), 0) * clear, clear


UNIT_NOISE = -0.5 * np.log(2 * np.pi * np.e)  # the best mean log density under noise of sd 1
