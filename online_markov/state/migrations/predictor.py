"""Older formats of the predictor, which the forecaster and the detector both hold."""

from online_markov.state.checks import State


def from_1_to_2(engine: State) -> State:
    """Leave out the history's working space."""
    history = {name: field for name, field in engine["context"]["history"].items() if name != "gaps"}
    return engine | {"context": engine["context"] | {"history": history}}
