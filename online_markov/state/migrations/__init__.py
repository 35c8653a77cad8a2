"""Pure functions from one format's map to the next, one module for each kind of model.

A migration holds the old format's tables as literals, so that it does not change when the models do.
"""
