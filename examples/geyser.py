"""A geyser's waiting times have two peaks, and a Gaussian forecast puts its own between them.

The geyser is simulated: a short wait is always followed by a long one, and a long one by either kind.
Run `python examples/geyser.py [PICTURE.png]`. It needs matplotlib.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import norm

from online_markov import MarkovForecaster

SHORT, LONG = norm(54, 4.5), norm(81, 5.5)  # minutes
ERUPTIONS = 3_000


def chance_of_short(wait):
    return 0.55 * norm.cdf(wait, 68, 2)


def true_density(wait, following):
    return chance_of_short(wait) * SHORT.pdf(following) + (1 - chance_of_short(wait)) * LONG.pdf(following)


def simulate(rng):
    waits = [80.0]
    for short, long in zip(*(kind.rvs(ERUPTIONS, random_state=rng) for kind in (SHORT, LONG)), strict=True):
        waits.append(short if rng.random() < chance_of_short(waits[-1]) else long)
    return np.array(waits)


waits = simulate(np.random.default_rng(1))

model, forecasts = MarkovForecaster(), []
for wait in waits:
    model.learn_one(wait)
    forecasts.append(model.predict_dist_one())  # of the wait that follows this one

# The rival is the best straight line with Gaussian errors, fitted with hindsight to all the data.
line = np.polynomial.Polynomial.fit(waits[:-1], waits[1:], 1)
sd = np.std(waits[1:] - line(waits[:-1]))

late = np.arange(ERUPTIONS // 2, ERUPTIONS)
print("Mean log density of the next wait (higher is better)")
print(f"  true law          {np.log(true_density(waits[late], waits[late + 1])).mean():.2f}")
print(f"  MarkovForecaster  {np.mean([forecasts[i].logpdf(waits[i + 1]) for i in late]):.2f}")
print(f"  Gaussian          {norm.logpdf(waits[late + 1], line(waits[late]), sd).mean():.2f}")

figure = Figure(figsize=(11, 3.5), layout="constrained")
pairs, *panels = figure.subplots(1, 3)
pairs.scatter(waits[:-1], waits[1:], s=4, alpha=0.35, color="0.35", linewidths=0)
pairs.set(title="A simulated geyser", xlabel="this wait (min)", ylabel="next wait (min)")
minutes = np.linspace(30, 110, 400)
for panel, typical in zip(panels, (SHORT.mean(), LONG.mean()), strict=True):
    i = late[np.abs(waits[late] - typical) < 1][-1]
    panel.fill_between(minutes, true_density(waits[i], minutes), color="0.87", label="true law")
    panel.plot(minutes, norm.pdf(minutes, line(waits[i]), sd), "--", color="tab:orange", label="Gaussian")
    panel.plot(minutes, forecasts[i].pdf(minutes), color="tab:blue", label="MarkovForecaster")
    panel.set(
        title=f"Forecast after a wait of {waits[i]:.0f} min", xlabel="next wait (min)", ylabel="density"
    )
    panel.set_ylim(0, 0.08)
panels[1].legend(frameon=False, loc="upper right")
for panel in figure.axes:
    panel.spines[["top", "right"]].set_visible(False)
picture = sys.argv[1] if len(sys.argv) > 1 else "geyser.png"
figure.savefig(picture, dpi=110)
print(f"Wrote {picture}")
