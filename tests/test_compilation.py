"""The short pipeline for helpers leans on numba's internals, so these tests hold what it assumes."""

import gc
import math

import numba
import numpy as np
import pytest
from numba.core import codegen

from online_markov._core import pipeline, vectors
from online_markov._core.jit import inlined, inner, layout
from online_markov._core.memory import aligned_zeros, joined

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


def test_long_fields_start_on_a_cache_line_even_after_a_copy():
    inside = layout(flag="?", long=("f4", 1_025), count="i8")
    records = aligned_zeros(2, layout(first="f4", inside=inside, last="u1"))
    records["inside"]["count"] = 1, 2
    both = joined(records, records[1:])
    assert both.dtype == records.dtype and both["inside"]["count"].tolist() == [1, 2, 2]
    assert {long.ctypes.data % 64 for array in (records, both) for long in array["inside"]["long"]} == {0}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_blocks_on_vectors_match_their_plain_definitions(dtype):
    def add_then_read(counts, across, along):
        vectors.add_block(counts, 3, 7, across, along, 2.0)
        return vectors.read_block(counts, 4, 7, along, across)

    counts = np.arange(40, dtype=dtype)
    expected = counts.copy()
    shares = (0.1, 0.2, 0.3, 0.4), (0.5, 0.25, 0.15, 0.1)
    assert numba.njit(add_then_read)(counts, *shares) == pytest.approx(add_then_read(expected, *shares))
    assert counts == pytest.approx(expected)
