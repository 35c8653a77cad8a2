import os
import struct
import zlib

import msgpack
import numpy as np
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from online_markov import Lag, StateError, from_bytes, load, state
from online_markov._core.jit import layout
from online_markov.state import encoding
from online_markov.state.registry import KINDS

HEADER = struct.Struct("<8sIQI")


def wrapped(body, version=1):
    return HEADER.pack(b"OMARKOV\0", version, len(body), zlib.crc32(body)) + body


def repacked(data, edit):
    """Saved state after `edit` has changed it in place, with a checksum that fits."""
    kind, content = encoding.decode(zstandard.decompress(data[HEADER.size :]))
    edit(content)
    return wrapped(zstandard.compress(encoding.encode((kind, content))), HEADER.unpack_from(data)[1])


def model(last=2.5):
    lag = Lag(on=("plant", 1))
    lag.learn_one(last)
    return lag


DATA = model().to_bytes()


def test_round_trip(tmp_path):
    model().save(tmp_path / "model")
    assert load(tmp_path / "model").to_bytes() == from_bytes(bytearray(DATA)).to_bytes() == DATA
    assert from_bytes(DATA).on == ("plant", 1)
    assert os.listdir(tmp_path) == ["model"]


def test_every_cut_and_every_flipped_byte_is_refused():
    for at in range(len(DATA)):
        with pytest.raises(StateError, match="cut off"):
            from_bytes(DATA[:at])
        with pytest.raises(StateError):
            from_bytes(DATA[:at] + bytes([DATA[at] ^ 1]) + DATA[at + 1 :])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"time,value\n", "not a saved"),
        (wrapped(DATA[HEADER.size :], KINDS["Lag"].version + 1), "upgrade"),
        (DATA + b"\0", "checksum"),
        (wrapped(b"not compressed"), "corrupt"),
        (wrapped(zstandard.compress(msgpack.packb(("os.system", {})))), "kind of model"),
        (wrapped(zstandard.compress(msgpack.packb(("load", {})))), "corrupt"),
        (repacked(DATA, lambda content: content.pop("lag")), "corrupt"),
        (repacked(DATA, lambda content: content.update(recent=np.zeros(2))), "corrupt"),
        (repacked(DATA, lambda content: content.update(recent=np.array(["text"]))), "array"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, data, message):
    (tmp_path / "bad.bin").write_bytes(data)
    with pytest.raises(StateError, match=f"bad.bin: .*{message}"):
        load(tmp_path / "bad.bin")


@given(st.binary(max_size=60))
def test_any_body_is_refused(body):
    with pytest.raises(StateError):
        from_bytes(wrapped(zstandard.compress(body)))


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    model().save(path := tmp_path / "model")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*model"):
        model(9.0).save(path)
    assert path.read_bytes() == DATA
    assert os.listdir(tmp_path) == ["model"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_saving_keeps_permissions_and_links(tmp_path):
    path, link = tmp_path / "model", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    model().save(link)
    assert (link.is_symlink(), path.read_bytes(), path.stat().st_mode & 0o777) == (True, DATA, 0o600)


def test_records_are_conformed_by_field():
    kind = layout(count="i8", part=layout(sums=("f8", 2)))
    saved = {"count": np.array([3]), "part": {"sums": np.array([[1.0, 2.0]])}}
    assert state.conform(saved, kind, (1,))[0].part.sums.tolist() == [1.0, 2.0]
    for bad in ({"count": saved["count"]}, {**saved, "count": np.array([3.0])}, np.zeros(1)):
        with pytest.raises(StateError):
            state.conform(bad, kind, (1,))
