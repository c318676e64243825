"""Whether the camera's newest frame shows the present."""

import math

_AFTER_STAMP = 12  # bytes into a serialised message that starts with a header
# A real camera never sends the same picture twice, but a driver may fill up to its rate with one.
_FROZEN_AFTER_S = 1.0


class CameraWatch:
    """Notices a silent, frozen or late camera. One thread gives it frames, and others read it.

    Where the ``sensor`` is a lidar, its scans are the frames.
    """

    def __init__(self, stale_s: float, sensor: str = "camera") -> None:
        self._stale_s, self.sensor = stale_s, sensor
        self._picture = b""
        self._heard_s = self._changed_s = -math.inf
        self._delay_s = 0.0

    def see(self, frame: bytes, now_s: float, delay_s: float | None) -> None:
        """Take in a frame. ``delay_s`` is its age, where its stamp tells that."""
        if (picture := frame[_AFTER_STAMP:]) != self._picture:
            self._picture, self._changed_s = picture, now_s
        self._heard_s, self._delay_s = now_s, delay_s or 0.0

    def fault(self, now_s: float) -> str:
        """Return the words to put over the picture, or none where it is live."""
        if now_s - self._heard_s > self._stale_s:
            return f"No picture from the {self.sensor}"
        # A lidar that stands may well repeat itself.
        if self.sensor == "camera" and self._heard_s - self._changed_s > _FROZEN_AFTER_S:
            return "Frozen: the camera repeats this picture"
        if self._delay_s > self._stale_s:
            return f"Late: this picture is {self._delay_s:.1f} s old"
        return ""
