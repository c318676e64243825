"""Messages, chunks and parts that lie in another order than they were driven in."""

import numpy as np
import pytest

from foreign import START_NS, STORE, Logged, jpeg, logged, write_mcap, write_ros1, write_sqlite
from rc_car_rl.importing.bag import open_bag


@pytest.mark.parametrize("write", [write_mcap, write_sqlite, write_ros1])
def test_a_camera_track_has_the_stamp_of_each_frame(tmp_path, write):
    stamps_ns = [START_NS + 123_456_789, 0, 5]
    frames = [jpeg(np.zeros((8, 8), np.uint8), stamp_ns) for stamp_ns in stamps_ns]
    messages = [logged("/camera", START_NS + n, frame) for n, frame in enumerate(frames)]
    if write is not write_ros1:
        kind = messages[0].type
        big_endian = bytes(STORE.serialize_cdr(frames[0], kind, little_endian=False))
        for data in (big_endian, b"", b"\0\1\0\0\7", b"\x28\xb5\x2f\xfd" + bytes(range(20))):
            messages.append(Logged("/camera", kind, START_NS + 9, data))
        stamps_ns += [stamps_ns[0], 0, 0, 0]

    with open_bag([write(tmp_path / "bag", messages)]) as bag:
        assert bag.tracks[0].stamps_ns.tolist() == stamps_ns
