"""Turning camera messages into observation images."""

import io
import re
from collections import deque
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rc_car_rl.core.config.observation import ObservationConfig

MAX_FRAME_PIXELS = 4096 * 4096

_DEPTH_ENCODINGS = ("16uc1", "32fc1")
# image_transport names what it converted a frame to after "compressed", and nothing for a mosaic.
_MOSAIC = re.compile(r"(bayer_[rgb]{4}(?:8|16))(?:\s*;\s*\w+(?:\s+compressed)?\s*(?:bayer_\w+)?)?")
# JPEG decodes several times faster at a fraction of its size: fraction -> (grey, colour) flags.
_REDUCED = {
    8: (cv2.IMREAD_REDUCED_GRAYSCALE_8, cv2.IMREAD_REDUCED_COLOR_8),
    4: (cv2.IMREAD_REDUCED_GRAYSCALE_4, cv2.IMREAD_REDUCED_COLOR_4),
    2: (cv2.IMREAD_REDUCED_GRAYSCALE_2, cv2.IMREAD_REDUCED_COLOR_2),
    1: (cv2.IMREAD_GRAYSCALE, cv2.IMREAD_COLOR),
}
# Encoding -> its channels, their type, and OpenCV's conversion to RGB, or None for grey or RGB.
_RAW: dict[str, tuple[int, str, int | None]] = {
    **dict.fromkeys(("mono8", "8uc1"), (1, "u1", None)),
    "mono16": (1, "u2", None),
    **{
        f"{order}{bits}": (len(order), f"u{bits // 8}", conversion)
        for bits in (8, 16)
        for order, conversion in (
            ("rgb", None),
            ("bgr", cv2.COLOR_BGR2RGB),
            ("rgba", cv2.COLOR_RGBA2RGB),
            ("bgra", cv2.COLOR_BGRA2RGB),
        )
    },
    **{  # these name no order, and come from OpenCV's own
        f"{bits}uc{channels}": (channels, f"u{bits // 8}", conversion)
        for bits in (8, 16)
        for channels, conversion in ((3, cv2.COLOR_BGR2RGB), (4, cv2.COLOR_BGRA2RGB))
    },
    **{
        f"bayer_{order}{bits}": (
            1,
            f"u{bits // 8}",
            getattr(cv2, f"COLOR_Bayer{order.upper()}2RGB"),
        )
        for bits in (8, 16)
        for order in ("rggb", "bggr", "gbrg", "grbg")
    },
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, "u1", cv2.COLOR_YUV2RGB_YUY2)),
    **dict.fromkeys(("yuv422", "uyvy"), (2, "u1", cv2.COLOR_YUV2RGB_UYVY)),
    "yvyu": (2, "u1", cv2.COLOR_YUV2RGB_YVYU),
    "nv21": (1, "u1", cv2.COLOR_YUV2RGB_NV21),
    "nv12": (1, "u1", cv2.COLOR_YUV2RGB_NV12),
    **dict.fromkeys(("nv16", "nv61", "nv24", "nv42"), (1, "u1", None)),
}
# In these, pairs of U and V follow all the brightness: encoding -> bytes for two pixels.
_PLANAR = {"nv12": 3, "nv21": 3, "nv16": 4, "nv61": 4, "nv24": 6, "nv42": 6}
_V_FIRST = ("nv61", "nv42")
# BT.601 in its limited range, as OpenCV takes the other YUV encodings: (Y, U, V, 1) -> RGB.
_YUV_TO_RGB = np.array(
    [(1.164, 0, 1.596, -222.9), (1.164, -0.391, -0.813, 135.5), (1.164, 2.018, 0, -276.9)]
)
# A camera's JPEG frames all start alike, and parsing that start takes a fifth as long as decoding.
_LAST_HEADER: deque[tuple[bytes, tuple[int, int]]] = deque(maxlen=1)


def decode_frame(message: Any, wanted: ObservationConfig) -> NDArray[np.uint8]:
    """Decode an Image or a CompressedImage to [height, width, channels], or raise ValueError."""
    try:
        return (_decode_raw if hasattr(message, "step") else _decode_compressed)(message, wanted)
    except cv2.error:
        raise ValueError("the camera frame is damaged, or its size doesn't suit it") from None


def size_of(message: Any) -> tuple[int, int]:
    """Return a frame's width and height, without decoding it."""
    if hasattr(message, "step"):
        return message.width, message.height
    for header, size in tuple(_LAST_HEADER):
        if bytes(message.data[: len(header)]) == header:
            return size
    try:
        with Image.open(stream := io.BytesIO(message.data), formats=("JPEG", "PNG")) as image:
            _LAST_HEADER.append((bytes(message.data[: stream.tell()]), image.size))
            return image.size
    except (OSError, Image.DecompressionBombError):
        named = message.format.strip()[:60]
        is_other = named and not re.search("jpe?g|png", named.lower())
        said = f": its format is {named!r}" if is_other else ""
        raise ValueError(f"the camera frame is not a JPEG or PNG{said}") from None


def _decode_compressed(message: Any, wanted: ObservationConfig) -> NDArray[np.uint8]:
    encoding, _, codec = message.format.lower().partition(";")
    if "depth" in codec or encoding in _DEPTH_ENCODINGS:
        raise ValueError(f"the camera topic holds depth ({message.format}), which is no picture")
    width, height = size_of(message)
    _check_size(width, height)
    mosaic = _MOSAIC.fullmatch(message.format.lower().strip())
    if mosaic and mosaic[1] in _RAW:
        # A mosaic is decoded at full size, since shrinking would mix its colours.
        pixels = _decompressed(message, cv2.IMREAD_ANYCOLOR)
        conversion = _RAW[mosaic[1]][2] if pixels.ndim == 2 else cv2.COLOR_BGR2RGB
        return _converted(pixels, conversion, wanted)
    spare = min(width / wanted.width, height / wanted.height)
    fraction = next(n for n in _REDUCED if n <= max(spare, 1))
    pixels = _decompressed(message, _REDUCED[fraction][wanted.colour])
    return _resize(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if wanted.colour else pixels, wanted)


def _decompressed(message: Any, flags: int) -> NDArray[Any]:
    if (pixels := cv2.imdecode(message.data, flags)) is None:
        raise ValueError("the camera frame is damaged")
    return pixels


def _decode_raw(message: Any, wanted: ObservationConfig) -> NDArray[np.uint8]:
    encoding, width, height = message.encoding.lower(), message.width, message.height
    if encoding in _DEPTH_ENCODINGS:
        raise ValueError(f"the camera topic holds depth ({message.encoding}), which is no picture")
    if encoding not in _RAW:
        raise ValueError(
            f"the camera encoding {message.encoding!r} is not one of {', '.join(sorted(_RAW))}"
        )
    _check_size(width, height)
    channels, kind, conversion = _RAW[encoding]
    rows, step = height, message.step
    row_bytes = width * channels * int(kind[1])
    if encoding in _PLANAR:
        rows = height * _PLANAR[encoding] // 2
        # Drivers differ on whether a row's length counts its share of the colour.
        if len(message.data) in (height * step, rows * width):
            step = len(message.data) // rows
    if step < row_bytes or len(message.data) < rows * step:
        raise ValueError(
            f"the camera frame has {len(message.data)} bytes in rows of {message.step}, "
            f"too few for {width}x{height} in {encoding}"
        )
    padded = message.data[: rows * step].reshape(rows, step)
    if encoding in _PLANAR and conversion is None:
        return _converted(_from_planes(padded, encoding, width, height), None, wanted)
    pixels = padded[:, :row_bytes]
    if kind == "u2":  # the high byte of each
        pixels = pixels[:, 0 if message.is_bigendian else 1 :: 2]
    pixels = np.ascontiguousarray(pixels).reshape(rows, width, channels)
    return _converted(pixels, conversion, wanted)


def _from_planes(rows: NDArray[Any], encoding: str, width: int, height: int) -> NDArray[Any]:
    """Return RGB for the encodings that have a row of colour for each row of brightness."""
    pairs_in_row = width if _PLANAR[encoding] == 6 else width // 2
    if not pairs_in_row:
        raise ValueError(f"the camera frame is too narrow for {encoding}")
    pairs = rows[height:].reshape(height, -1)[:, : 2 * pairs_in_row].reshape(height, -1, 2)
    pairs = np.ascontiguousarray(pairs[..., ::-1] if encoding in _V_FIRST else pairs)
    colour = cv2.resize(pairs, (width, height), interpolation=cv2.INTER_NEAREST)
    return cv2.transform(np.dstack((rows[:height, :width], colour)), _YUV_TO_RGB)


def _converted(
    pixels: NDArray[Any], conversion: int | None, wanted: ObservationConfig
) -> NDArray[np.uint8]:
    if conversion is not None:
        pixels = cv2.cvtColor(pixels, conversion)
    if (colour := pixels.shape[2] == 3) != wanted.colour:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY if colour else cv2.COLOR_GRAY2RGB)
    return _resize(pixels, wanted)


def _check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_FRAME_PIXELS:
        raise ValueError(
            f"the camera frame is {width}x{height}, not 1 to {MAX_FRAME_PIXELS} pixels"
        )


def _resize(pixels: NDArray[Any], wanted: ObservationConfig) -> NDArray[np.uint8]:
    if pixels.shape[:2] != (wanted.height, wanted.width):
        pixels = cv2.resize(pixels, (wanted.width, wanted.height), interpolation=cv2.INTER_AREA)
    return pixels.reshape(wanted.shape)
