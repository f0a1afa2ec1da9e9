import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from edgewit.models.head import Head
from edgewit.protocol.errors import EdgewitError
from edgewit.protocol.messages import CheckIn, Enrolment, decode
from edgewit.protocol.tensors import check_delta, decoded, encoded, is_cut_short, pack, unpack

deltas = st.fixed_dictionaries(
    {
        name: arrays(np.float32, shape, elements=st.floats(-100, 100, width=32))
        for name, shape in (("weight", (5, 3)), ("bias", (3,)))
    }
)


def sent(delta, codec, rounding):
    return pack(encoded(delta, codec, rounding))


def received(body, codec, like):
    check_delta(unpack(body), codec, like)
    return decoded(unpack(body))


@given(deltas, st.sampled_from(["float32", "int8"]), st.floats(0, 1, exclude_max=True))
def test_any_start_of_an_upload_is_known_to_be_cut_short(delta, codec, share):
    body = sent(delta, codec, np.random.default_rng(0))
    assert is_cut_short(body[: int(share * len(body))], len(body))
    assert not any(is_cut_short(other, len(body)) for other in (body, body + b"0", b"not safetensors"))
    assert not is_cut_short(body[:-1], len(body) - 1)


def test_a_header_that_is_nested_too_deeply_to_read_is_not_taken_for_one_cut_short():
    header = b'{"a":{"x":' + b"[" * 4000
    assert not is_cut_short(len(header).to_bytes(8, "little") + header, 10**6)


@given(deltas)
def test_float32_deltas_arrive_exactly(delta):
    arrived = received(sent(delta, "float32", np.random.default_rng(0)), "float32", delta)
    assert all(np.array_equal(arrived[name], delta[name]) for name in delta)


@given(deltas)
def test_int8_deltas_arrive_within_one_step(delta):
    arrived = received(sent(delta, "int8", np.random.default_rng(0)), "int8", delta)
    for name, value in delta.items():
        assert np.abs(arrived[name] - value).max() <= np.abs(value).max() / 127 * 1.001 + 1e-30


def test_int8_rounding_is_unbiased():
    delta = {"weight": np.array([127.0, *[0.3] * 20_000], np.float32)}
    arrived = received(sent(delta, "int8", np.random.default_rng(0)), "int8", delta)["weight"][1:]
    assert set(arrived) == {0, 1}
    assert arrived.mean() == pytest.approx(0.3, abs=0.01)


@given(st.integers(0, 400), st.binary(max_size=6))
def test_a_damaged_head_or_delta_is_refused_or_still_sound(place, junk):
    head = Head.blank(["a", "b"], "f" * 64, 4)
    upload = sent(head.tensors, "float32", np.random.default_rng(0))
    for data, read in (
        (head.data, lambda data: Head.parse(data).tensors),
        (upload, lambda data: received(data, "float32", head.tensors)),
    ):
        at = place % len(data)
        with contextlib.suppress(EdgewitError):
            tensors = read(data[:at] + junk + data[at + len(junk) :])
            assert tensors["weight"].shape == (4, 2) and np.isfinite(tensors["weight"]).all()


def test_a_head_reads_back_with_its_hash_and_its_parent():
    first = Head.blank(["नहीं", "हाँ"], "f" * 64, 3)
    second = Head.parse(first.moved({"weight": np.ones((3, 2)), "bias": np.ones(2)}, round=1).data)
    assert (second.labels, second.parent, second.round) == (first.labels, first.sha256, 1)
    assert Head.parse(second.data).sha256 == second.sha256 != first.sha256


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"state": "ready", "text": "secret"}', "unknown field"),
        (b"[" * 5000, "nested"),
        (b'{"state": "\xff"}', "not a valid"),
        (b'{"state": "ready", "reason": "a\\n"}', "reason"),
    ],
)
def test_a_message_outside_the_protocol_is_refused(data, cause):
    with pytest.raises(EdgewitError, match=cause):
        decode(data, CheckIn)


def test_brackets_inside_text_are_not_nesting():
    name = '\\"' + "[" * 20
    assert decode(f'{{"name": "{name}", "nonce": "{"0" * 32}"}}'.encode(), Enrolment).name == '"' + "[" * 20
