"""Cameras whose messages can't be read, such as video, and what to say of them."""

import re
from collections.abc import Iterable

from rc_car_rl.bags.files.storage import Topic
from rc_car_rl.importing.bag import ROS_ENCODINGS, FrameTrack, SmallTrack, TopicTrack

RECORD_PICTURES = (
    "record the camera as a ROS sensor_msgs/Image in rgb8, or a CompressedImage in JPEG or PNG. "
    "For video, play this bag through `image_transport republish`, and record that with the rest"
)

_CODEC = re.compile(r"h\.?26[456]|x26[45]|hevc|av1|vp[89]|mpeg[24]|mjpeg|theora", re.IGNORECASE)
_VIDEO = re.compile(rf"video|ffmpeg|{_CODEC.pattern}", re.IGNORECASE)
_PICTURE = re.compile(r"(?<!Disparity)Image$")
# ROS 1 and CDR both put a string's length before it.
_STRING = re.compile(rb"([\x03-\x40])\0\0\0(?=([\w.;/ -]{3,64}))")
_END_BYTES = 256


def is_video(topic: Topic) -> bool:
    return bool(_VIDEO.search(topic.type))


def unread_cameras(tracks: Iterable[TopicTrack]) -> dict[TopicTrack, str]:
    """Say what each camera holds that is not of ROS's two types for pictures."""
    return {
        track: _kind_of(track)
        for track in tracks
        if track.count and not isinstance(track, FrameTrack)
        if is_video(track.topic) or _PICTURE.search(track.topic.type)
    }


def _kind_of(track: TopicTrack) -> str:
    _, type_name, encoding = track.topic
    if encoding not in ROS_ENCODINGS:
        what = "video" if is_video(track.topic) else "pictures"
        return f"it holds {what} as {type_name}, encoded as {encoding or 'nothing known'}"
    if is_video(track.topic):
        return f"it holds {_codec_of(track) or 'encoded'} video, as {type_name}"
    return f"it holds pictures as {type_name}"


def _codec_of(track: TopicTrack) -> str:
    """Find the codec's name in the first message, before or after its data, or in its type."""
    data = next(track.data()) if isinstance(track, SmallTrack) else b""
    ends = data[:_END_BYTES] + data[-_END_BYTES:]
    strings = [text[: length[0]].decode() for length, text in _STRING.findall(ends)]
    by_type = _CODEC.findall(track.topic.type)
    return str(next(filter(_CODEC.search, [*reversed(strings), *by_type]), ""))
