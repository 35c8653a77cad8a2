"""Pictures, drawn by Plotly: the report's page, and `.plot()` on the models.

The models import this package when they are asked to plot, so it imports them only for type checking.

- `feed` holds scored rows, which `angles`, `counters` and `repeated_hours` prepare for drawing.
- `history`, `stretches` and `lines` reduce any number of them to what is drawn.
- `chart`, `heat` and `calibration` make figures, with the look of `style` and the wording of `words`.
- `models` gives those figures to `.plot()`, whose data `frames` reads. `report` puts them in a page.
"""

try:
    import plotly  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'pictures need Plotly. In your clone of online_markov, run: pip install ".[plot]"', name=error.name
    ) from None
