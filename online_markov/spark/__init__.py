"""Detectors and densities over Spark DataFrames. docs/spark.md is the manual."""

try:
    from online_markov.spark.jobs import fit_density, score
    from online_markov.spark.messages import parse_json
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"online_markov.spark needs {error.name}. In your clone, run: pip install '.[spark]'", name=error.name
    ) from error

__all__ = ["fit_density", "parse_json", "score"]
