"""The theorems of Roussas (1967), checked by simulation. Writes the figures to roussas.html.

The process is x' = 0.5 x + noise, with variance 1, so p, q and t are known. Needs the `plot` extra.
"""

import click
import numpy as np
from scipy import signal, stats

from online_markov import PowerSchedule, TransitionDensity

PHI, NOISE = 0.5, 0.75**0.5
NAMES = "p_n(0)", "q_n(0, 0)", "t_n(0 | 0)"
TRUTH = stats.norm.pdf(0) * np.array([1, stats.norm.pdf(0) / NOISE, 1 / NOISE])


def readings(seed: int, n: int) -> np.ndarray:
    shocks = np.random.default_rng(seed).standard_normal(n + 100)
    return signal.lfilter([NOISE], [1, -PHI], shocks)[100:]


def estimates(model: TransitionDensity) -> list[float]:
    return [model.marginal(0.0), model.joint(0.0, 0.0), model.transition(0.0, 0.0)]


def consistency_run(seed: int, sizes: np.ndarray) -> list[list[float]]:
    """The estimates as one stream grows. With h = n^(-1/6), squared errors should fall as n^(-2/3)."""
    model = TransitionDensity(PowerSchedule(1.0, 1 / 6))
    found = []
    for chunk in np.split(readings(seed, sizes[-1] + 1), sizes[:-1] + 1):
        model.learn_many(chunk)
        found.append(estimates(model))
    return found


def normality_run(seed: int, n: int) -> list[list[float]]:
    """The estimates and their standard errors, with h1 = h2² as Theorem 4.3 asks."""
    h2 = n**-0.3
    model = TransitionDensity(h2, marginal_bandwidth=h2**2)
    model.learn_many(readings(seed, n + 1))
    errors = [
        model.marginal_standard_error(0.0),
        model.joint_standard_error(0.0, 0.0),
        model.transition_standard_error(0.0, 0.0),
    ]
    return [estimates(model), errors]


def standardised(runs: np.ndarray) -> np.ndarray:
    """The theorems centre each estimator on its own mean, not on the truth."""
    return (runs[:, 0] - runs[:, 0].mean(axis=0)) / runs[:, 1]


def draw(sizes: np.ndarray, errors: np.ndarray, z: np.ndarray, path: str) -> None:
    from plotly.subplots import make_subplots

    titles = ["Theorem 2.2: bias", "Theorem 3.1: mean squared error", "Corollary 3.1: t_n, 5% to 95% of runs"]
    titles += [f"Theorem 4.{i + 1}: {name}, standardised" for i, name in enumerate(NAMES)]
    figure = make_subplots(2, 3, subplot_titles=titles, vertical_spacing=0.16)
    normal = stats.norm.ppf((np.arange(len(z)) + 0.5) / len(z))
    squared = (errors**2).mean(axis=0)
    guide = {
        "mode": "lines",
        "line": {"color": "grey", "dash": "dash"},
        "name": "theory",
        "showlegend": False,
    }
    for i, colour in enumerate(["#1f77b4", "#d95f02", "#1b9e77"]):
        style = {"name": NAMES[i], "marker_color": colour, "showlegend": False}
        figure.add_scatter(
            x=sizes, y=errors[..., i].mean(axis=0), row=1, col=1, **style | {"showlegend": True}
        )
        figure.add_scatter(x=sizes, y=squared[:, i], row=1, col=2, **style)
        figure.add_scatter(x=sizes, y=squared[-1, i] * (sizes / sizes[-1]) ** (-2 / 3), row=1, col=2, **guide)
        figure.add_scatter(x=normal, y=np.sort(z[:, i]), mode="markers", row=2, col=i + 1, **style)
        figure.add_scatter(x=normal, y=normal, row=2, col=i + 1, **guide)
    for band in np.quantile(errors[..., 2] + TRUTH[2], [0.05, 0.5, 0.95], axis=0):
        figure.add_scatter(x=sizes, y=band, row=1, col=3, **style)
    figure.add_scatter(x=sizes, y=np.full(len(sizes), TRUTH[2]), row=1, col=3, **guide | {"showlegend": True})
    figure.update_xaxes(type="log", title="pairs learned", dtick=1, row=1)
    figure.update_xaxes(title="normal quantile", row=2)
    figure.update_yaxes(type="log", exponentformat="power", dtick=1, row=1, col=2)
    figure.update_layout(template="plotly_white", height=760, title="Roussas (1967), by simulation")
    figure.write_html(path)


@click.command(help=__doc__)
@click.option("--quick", is_flag=True, help="Fewer and shorter runs.")
def main(quick: bool) -> None:
    sizes = 250 * 4 ** np.arange(4 if quick else 6)
    with click.progressbar(range(50 if quick else 400), label="Simulating") as seeds:
        runs = [(consistency_run(seed, sizes), normality_run(seed, sizes[-2])) for seed in seeds]
    errors = np.array([run[0] for run in runs]) - TRUTH
    z = standardised(np.array([run[1] for run in runs]))
    slopes = np.polyfit(np.log(sizes), np.log((errors**2).mean(axis=0)), 1)[0]
    for i, name in enumerate(NAMES):
        first, last = errors[:, [0, -1], i].mean(axis=0)
        print(f"{name:11} bias {first:+.4f} to {last:+.4f}", end="; ")
        print(f"squared error falls as n^{slopes[i]:.2f} (theory -0.67)", end="; ")
        print(f"standardised sd {z[:, i].std():.2f} (theory 1)")
    draw(sizes, errors, z, "roussas.html")
    print("The figures are in roussas.html")


if __name__ == "__main__":
    main()
