import json

import cv2
import numpy as np
import pytest
from PIL import Image
from views import save, wall_ahead

from commands import ON_THE_CAR, RC_CAR_RL, printed, rc_car_rl, result_of
from drives import policy_file, student_file
from folders import SAMPLES
from foreign import jpeg, logged, tub_record, write_mcap, write_tub
from rc_car_rl import RcCarError, load_config

NEAR, FAR = wall_ahead(0.85), wall_ahead(0.3)


def risks(*arguments):
    return [picture["risk"] for picture in result_of("predict", *arguments)["pictures"]]


def test_start_tells_a_near_wall_from_a_far_one_on_a_car_with_no_torch(tmp_path):
    files = save(tmp_path / "near.jpg", NEAR), save(tmp_path / "far.png", FAR)
    done = rc_car_rl("predict", "start", *files, "--json", program=[*ON_THE_CAR, *RC_CAR_RL])
    near, far = json.loads(done.stdout)["pictures"]
    assert (near["path"], far["path"]) == tuple(map(str, files))
    assert far["risk"] < 0.3 < 0.7 < near["risk"] <= 1


def test_a_pictures_risk_is_the_same_however_it_was_saved_and_whatever_is_beside_it(tmp_path):
    large = cv2.resize(NEAR, (2000, 1500))
    turned, exif = Image.fromarray(large).transpose(Image.Transpose.ROTATE_90), Image.Exif()
    exif[0x0112] = 6
    turned.save(tmp_path / "phone.JPG", exif=exif)
    Image.fromarray(NEAR).convert("RGBA").save(tmp_path / "alpha.png")
    Image.fromarray(NEAR).convert("CMYK").save(tmp_path / "print.jpeg")
    Image.fromarray(NEAR).save(tmp_path / "plain.webp", lossless=True)
    (alone,) = risks("start", save(tmp_path / "plain.bmp", NEAR))
    assert risks("start", tmp_path) == pytest.approx([alone] * 5, abs=0.05)
    assert risks("start", save(tmp_path / "far.png", FAR), tmp_path / "plain.bmp")[1] == alone
    mirrored = save(tmp_path / "mirrored.png", NEAR[:, ::-1])
    assert risks("start", mirrored) == pytest.approx([alone], abs=1e-3)


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (900, 3), (640, 360), (224, 224)])
def test_any_shape_gets_a_risk_and_an_overlay(size, tmp_path):
    Image.fromarray(wall_ahead(0.7, size)).convert("L").save(file := tmp_path / "grey.png")
    (risk,) = risks("start", file, "--out", tmp_path / "drawn.jpg")
    assert 0 <= risk <= 1
    assert cv2.imread(str(tmp_path / "drawn.jpg")).shape[1] >= 360


def test_a_folder_gives_its_pictures_tubs_and_bags_and_names_what_it_skips(tmp_path):
    for number in (10, 2):
        save(tmp_path / "photos" / f"{number}.png", NEAR)
    save(tmp_path / ".thumbnails" / "1.png", NEAR)
    (tmp_path / "photos" / "cut.jpg").write_bytes(b"\xff\xd8")
    (tmp_path / "photos" / "phone.HEIC").write_bytes(b"ftyp")
    write_tub(tmp_path / "tub", [tub_record(n) for n in range(3)], deleted=[1])
    frames = [jpeg(picture[..., ::-1]) for picture in (NEAR, FAR)]
    write_mcap(
        tmp_path / "drive.mcap", [logged("/cam/compressed", 1 + n, f) for n, f in enumerate(frames)]
    )
    found = result_of("predict", "start", tmp_path, "--out", tmp_path / "drawn")
    names = [picture["path"].removeprefix(f"{tmp_path}/") for picture in found["pictures"]]
    assert [name.split("/")[0] for name in names] == ["drive.mcap"] * 2 + ["tub"] * 2 + [
        "photos"
    ] * 2
    assert names[-2:] == ["photos/2.png", "photos/10.png"]
    near, far = found["pictures"][:2]
    assert (near["topic"], near["frame"], far["frame"]) == ("/cam/compressed", 0, 1)
    assert near["risk"] == pytest.approx(found["pictures"][-1]["risk"], abs=0.05)
    assert ["JPEG" in skipped["reason"] for skipped in found["skipped"]] == [False, True]
    assert sorted(map(str, (tmp_path / "drawn").iterdir())) == [
        p["overlay"] for p in found["pictures"]
    ]


def test_the_overlay_is_red_on_the_wall_and_not_on_the_floor(tmp_path):
    picture = wall_ahead(0.6, (480, 640))
    printed("predict", "start", save(tmp_path / "a.png", picture), "--out", tmp_path / "b.png")
    reddened = cv2.imread(str(tmp_path / "b.png"))[:480, :, ::-1].astype(int) - picture
    reddened = reddened[..., 0] - reddened[..., 1]
    assert reddened[100:250, 200:440].mean() > 50
    assert reddened[350:, 200:440].mean() < 0


def test_a_video_has_a_frame_for_each_of_our_own_bags_frames(tmp_path):
    bag = next((SAMPLES / "format_7" / "bags").iterdir())
    count = len(
        risks("start", bag, save(tmp_path / "tall.png", NEAR[:, :50]), "--out", tmp_path / "a.mp4")
    )
    assert count > 2
    assert cv2.VideoCapture(str(tmp_path / "a.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == count


@pytest.mark.parametrize("sample", ["format_1", "policy_format_2", "format_7"])
def test_every_earlier_kind_of_policy_rates_and_draws(sample, tmp_path):
    files = save(tmp_path / "near.png", NEAR), save(tmp_path / "far.png", FAR)
    near, far = risks(SAMPLES / sample, *files, "--out", tmp_path / "drawn")
    assert 0 < min(near, far) < max(near, far) < 1


def test_mistakes_get_a_message_and_leave_nothing_behind(tmp_path):
    file, out = save(tmp_path / "in" / "a.png", NEAR), tmp_path / "out.png"
    (empty := tmp_path / "empty").mkdir()
    lidars = policy_file(tmp_path, load_config(None, ["observation.inputs=[scan]"]))
    student, before = student_file(tmp_path), file.read_bytes()
    for arguments, words in [
        (("random", file), "sees nothing"),
        ((student, file), "student"),
        ((lidars, file), "lidar"),
        (("start", file, tmp_path / "absent.png"), "no such file"),
        (("start", empty, "--out", out), "no picture"),
        (("start", file, "--out", file), "exists"),
        (("start", file, "--out", file.parent), "exists"),
        (("start", file, "--out", tmp_path / "a.gif"), "must be a folder"),
        (("start", file, file, "--out", out), "one picture"),
    ]:
        with pytest.raises(RcCarError, match=words):
            printed("predict", *arguments)
    assert not out.exists()
    assert file.read_bytes() == before


def test_a_long_list_is_summed_up_with_its_highest(tmp_path):
    for number in range(45):
        save(tmp_path / f"{number}.png", NEAR if number == 17 else FAR)
    first, highest, *others = printed("predict", "start", tmp_path).splitlines()
    assert first.startswith("45 pictures")
    assert highest.endswith("17.png")
    assert np.array([int(line.split("%")[0]) for line in others]).max() < 50
