"""Pictures, drawn by Plotly: the report's page, and `.plot()` on the models."""

try:
    import plotly  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'pictures need Plotly. In your clone of online_markov, run: pip install ".[plot]"', name=error.name
    ) from None
