"""The short pipeline for helpers leans on numba's internals, so these tests hold what it assumes."""

import gc
import math

import numba
import numpy as np
import pytest
from numba.core import codegen

from online_markov._core import pipeline
from online_markov._core.jit import inlined, inner, layout

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")


@inlined
def _bounds(value):
    return value - 1.0, value + 1.0


@inner
def _add(record, value):
    low, high = _bounds(value)
    record["total"] += math.sqrt(low * high)
    record.recent[record.seen % 4] = value
    record.seen += 1


def _add_all(records, values):
    for value in values:
        _add(records[0], value)


def test_helpers_give_the_same_results_and_get_no_machine_code_of_their_own(monkeypatch):
    emitted = []
    emit = codegen.JITCodeLibrary._finalize_specific
    monkeypatch.setattr(
        codegen.JITCodeLibrary, "_finalize_specific", lambda self: emitted.append(self.name) or emit(self)
    )
    records = np.zeros(1, layout(recent=("f4", 4), total="f8", seen="i8"))
    expected = records.copy()
    values = np.arange(2.0, 12.0)
    function = numba.njit(pipeline_class=pipeline.EntryPoint)(_add_all)
    function(records, values)
    _add_all(expected, values)
    assert records.tobytes() == expected.tobytes()
    assert {"_add_all", "_add", "_bounds"} & set(emitted) == {"_add_all"}


@pytest.mark.parametrize("is_enabled", [True, False])
def test_garbage_collection_is_left_as_it_was_even_after_an_error(is_enabled):
    (gc.enable if is_enabled else gc.disable)()
    try:
        with pytest.raises(numba.TypingError):
            numba.njit(pipeline_class=pipeline.EntryPoint)(lambda x: x.no_such_field)(1.0)
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()
