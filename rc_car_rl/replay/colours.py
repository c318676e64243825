"""Frames in the colours that are compared from one frame to the next."""

import cv2
import numpy as np

from rc_car_rl.core.view import Values, working_size

# From the logs of red, green and blue to a shade and two tints, which count for more.
_MIX = np.array(((0.33, 2.5, 1.4), (0.34, 0.0, -2.8), (0.33, -2.5, 1.4)), np.float32)
_DARK = 12  # grey levels, below which a frame is mostly noise


def log_colours(frame: Values) -> Values:
    """Return a grey or RGB frame as [height, width, 3], where a change of light only adds."""
    size = working_size(*frame.shape[:2])
    if frame.shape[:2] != size:
        frame = cv2.resize(frame, size[::-1], interpolation=cv2.INTER_AREA).reshape(*size, -1)
    logs = np.log(frame + np.float32(_DARK))
    return np.asarray(np.broadcast_to(logs, (*size, 3)) @ _MIX)
