"""Each camera encoding, built here from its definition and not by the decoder's library."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rc_car_rl.car import topics
from rc_car_rl.car.frames import decode_frame, size_of
from rc_car_rl.car.messages import message_class
from rc_car_rl.core.config.observation import ObservationConfig

Image, Compressed = message_class(topics.IMAGE), message_class(topics.COMPRESSED_IMAGE)
WIDTH, HEIGHT = 64, 48
COLOUR, GREY = (ObservationConfig(width=32, height=24, colour=colour) for colour in (True, False))
QUARTERS = np.array([[(200, 40, 40), (40, 200, 40)], [(40, 40, 200), (180, 180, 60)]], np.uint8)
RGB = QUARTERS.repeat(HEIGHT // 2, 0).repeat(WIDTH // 2, 1)
LUMA = (0.299, 0.587, 0.114)
Y = 16 + RGB @ (0.257, 0.504, 0.098)
U, V = 128 + RGB @ (-0.148, -0.291, 0.439), 128 + RGB @ (0.439, -0.368, -0.071)
OPAQUE = np.full((HEIGHT, WIDTH), 255)


def bayer(order):
    mosaic = np.zeros((HEIGHT, WIDTH))
    for place, colour in enumerate(order):
        cells = slice(place // 2, None, 2), slice(place % 2, None, 2)
        mosaic[cells] = RGB[(*cells, "rgb".index(colour))]
    return mosaic


def wide(pixels, kind="<u2"):
    return (pixels.astype(np.uint16) << 8 | 7).astype(kind).view(np.uint8)


def planes(*pairs):
    return np.vstack((Y, np.dstack([plane[::2, ::2] for plane in pairs]).reshape(-1, WIDTH)))


def full_planes(*pairs, every=1):
    colour = np.dstack([plane[:, ::every] for plane in pairs])
    return np.vstack((Y, colour.reshape(-1, WIDTH)))


YUYV = np.dstack((Y[:, ::2], U[:, ::2], Y[:, 1::2], V[:, ::2]))
UYVY = YUYV[..., [1, 0, 3, 2]]
ROWS = {
    "rgb8": RGB,
    "bgr8": RGB[..., ::-1],
    "rgba8": np.dstack((RGB, OPAQUE)),
    "bgra8": np.dstack((RGB[..., ::-1], OPAQUE)),
    "8UC3": RGB[..., ::-1],
    "8UC4": np.dstack((RGB[..., ::-1], OPAQUE)),
    "16UC3": wide(RGB[..., ::-1]),
    "mono8": RGB @ LUMA,
    "mono16": wide(RGB @ LUMA),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), YUYV),
    **dict.fromkeys(("yuv422", "uyvy"), UYVY),
    "nv21": planes(V, U),
    "nv12": planes(U, V),
    "nv16": full_planes(U, V, every=2),
    "nv61": full_planes(V, U, every=2),
    "yvyu": YUYV[..., [0, 3, 2, 1]],
    **{f"bayer_{order}8": bayer(order) for order in ("rggb", "bggr", "gbrg", "grbg")},
    "bayer_grbg16": wide(bayer("grbg")),
}


def raw(encoding, rows, padding=0, big_endian=0):
    rows = np.pad(rows.reshape(len(rows), -1).astype(np.uint8), ((0, 0), (0, padding)))
    return Image(None, HEIGHT, WIDTH, encoding, big_endian, rows.shape[1], rows.ravel())


def assert_shows_the_quarters(message, has_colour=True):
    grey = (QUARTERS @ LUMA)[..., None]
    for wanted, expected in ((COLOUR, QUARTERS if has_colour else grey), (GREY, grey)):
        image = decode_frame(message, wanted)
        assert image.shape == wanted.shape
        assert np.abs(image[6::12, 8::16].astype(int) - expected).max() < 5


@pytest.mark.parametrize("padding", [0, 6])
@pytest.mark.parametrize("encoding", ROWS)
def test_each_raw_encoding_shows_the_same_picture(encoding, padding):
    assert_shows_the_quarters(raw(encoding, ROWS[encoding], padding), "mono" not in encoding)


@pytest.mark.parametrize(("padding", "step"), [(0, 64), (6, 70), (0, 128), (0, 192)])
@pytest.mark.parametrize(("encoding", "pairs"), [("nv24", (U, V)), ("nv42", (V, U))])
def test_full_colour_planes_do_too_whatever_the_step_counts(encoding, pairs, padding, step):
    luma = np.pad(Y, ((0, 0), (0, padding)))
    colour = np.pad(np.dstack(pairs), ((0, 0), (0, padding), (0, 0)))
    data = np.append(luma, colour).astype(np.uint8)
    assert_shows_the_quarters(Image(None, HEIGHT, WIDTH, encoding, 0, step, data))


@pytest.mark.parametrize("order", ["rggb", "bggr", "gbrg", "grbg"])
@pytest.mark.parametrize(("bits", "codec"), [(8, "png"), (16, "png"), (8, "jpeg")])
def test_a_compressed_mosaic_does_too(order, bits, codec):
    mosaic = bayer(order).astype(f"u{bits // 8}") << (bits - 8)
    quality = (cv2.IMWRITE_JPEG_QUALITY, 100) if codec == "jpeg" else ()
    data = cv2.imencode(f".{codec}", mosaic, quality)[1]
    assert_shows_the_quarters(Compressed(None, f"bayer_{order}{bits}; {codec} compressed ", data))


@pytest.mark.parametrize(
    ("target", "pixels"), [("mono8", RGB @ LUMA), ("bgr8", RGB[..., ::-1]), ("", RGB[..., ::-1])]
)
def test_a_mosaic_that_was_converted_before_it_was_compressed_is_not_again(target, pixels):
    data = cv2.imencode(".png", pixels.astype(np.uint8))[1]
    message = Compressed(None, f"bayer_rggb8; png compressed {target}", data)
    assert_shows_the_quarters(message, target != "mono8")


def test_a_big_endian_frame_does_too():
    assert_shows_the_quarters(raw("mono16", wide(RGB @ LUMA, ">u2"), big_endian=1), False)


@pytest.mark.parametrize(
    ("words", "extension"),
    [("jpeg", ".jpg"), ("png", ".png"), ("rgb8; jpeg compressed bgr8", ".jpg"), ("", ".png")],
)
def test_each_compressed_format_does_too(words, extension):
    assert_shows_the_quarters(Compressed(None, words, cv2.imencode(extension, RGB[..., ::-1])[1]))


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (Compressed(None, "16UC1; compressedDepth png", cv2.imencode(".png", RGB)[1]), "depth"),
        (Compressed(None, "", np.zeros(0, np.uint8)), "not a JPEG"),
        (Compressed(None, "", cv2.imencode(".png", np.zeros((4100, 4100), "u1"))[1]), "4100x4100"),
        (Compressed(None, "h264", np.zeros(9, np.uint8)), "its format is 'h264'"),
        (raw("32FC1", RGB), "depth"),
        (raw("64FC3", RGB), "'64FC3' is not one of"),
        (raw("rgba8", RGB), "too few for 64x48"),
    ],
)
def test_what_is_no_picture_is_refused_with_its_cause(message, words):
    with pytest.raises(ValueError, match=words):
        decode_frame(message, GREY)


@given(
    st.sampled_from([*ROWS, "nv24"]),
    *[st.integers(0, 9)] * 2,
    st.integers(0, 40),
    st.integers(0, 400),
)
def test_any_raw_frame_is_a_picture_or_a_clear_refusal(encoding, height, width, step, size):
    message = Image(None, height, width, encoding, 0, step, np.zeros(size, np.uint8))
    try:
        assert decode_frame(message, GREY).shape == GREY.shape
    except ValueError as error:
        assert "the camera frame" in str(error)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_a_camera_that_changes_its_size_is_not_read_at_the_last_one(suffix):
    for height, width in (24, 32), (24, 32), (24, 48), (40, 48):
        data = cv2.imencode(suffix, np.zeros((height, width), np.uint8))[1].ravel()
        assert size_of(SimpleNamespace(format=suffix[1:], data=data)) == (width, height)
