"""Hypothesis strategies for what a client might send to the daemon."""

import json

from hypothesis import strategies as st

from wattsweep_agents.daemon import protocol

_ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=5,
)
SETTINGS = st.fixed_dictionaries(
    {
        "core_mhz": st.none() | st.sampled_from([345, 600, 900, 1980]) | st.integers(1, 3000),
        "mem_mhz": st.sampled_from([None, None, 1593, 2619, 5]),
        "power_limit_w": st.none() | st.integers(150, 750) | st.floats(150, 750),
    }
)


def valid_requests(uuids):
    """(action, fields)"""
    claims = st.fixed_dictionaries(
        {
            "gpu_uuid": st.sampled_from(uuids),
            "lease_s": st.integers(600, 3600),
            "command": st.text(st.characters(categories=["L", "N", "P"]), max_size=300),
        }
    )
    bare = st.sampled_from(["renew", "check", "close", "host", "hello"])
    return (
        st.tuples(st.just("claim"), claims)
        | st.tuples(st.just("apply"), SETTINGS)
        | st.tuples(bare, st.just({}))
    )


@st.composite
def _nearly_valid(draw):
    action, fields = draw(valid_requests(["GPU-1"]))
    packet = protocol.encode(1, action, **fields)
    if draw(st.booleans()):
        place = draw(st.integers(0, len(packet)))
        return packet[:place] + draw(st.binary(max_size=3)) + packet[place + 1 :]
    document = json.loads(packet)
    document[draw(st.sampled_from([*document, "path"]))] = draw(_ANY_JSON)
    return json.dumps(document).encode()


ANY_PACKET = st.one_of(
    _nearly_valid(),
    _nearly_valid(),
    st.binary(min_size=1),
    _ANY_JSON.map(lambda value: json.dumps(value).encode()),
    st.builds(lambda text, n: text * n, st.sampled_from([b"[", b"9", b" "]), st.integers(1, 9000)),
)
