"""`eval`: its interval, several policies, the plot, and the model in place of the world."""

import math
import threading

import numpy as np
import pytest
from PIL import Image

from commands import result_of
from drives import policy_file, student_file
from rc_car_rl import RcCarError, evaluate, load_config
from rc_car_rl.core.episode import Intent
from rc_car_rl.driving.measures import interval, ratio_interval
from rc_car_rl.inference.motion import PACE
from rc_car_rl.inference.network import Model
from rc_car_rl.model.file import load_policy, pack_policy
from rc_car_rl.policy.driver import replay_driver
from rc_car_rl.sim import raycast


@pytest.mark.parametrize(
    ("crashes", "fewest", "most"),
    [(0, 0, 3.6889), (1, 0.025318, 5.5716), (10, 4.7954, 18.390), (100, 81.364, 121.63)],
)
def test_the_interval_is_that_of_the_tables_for_a_poisson_count(crashes, fewest, most):
    expected = 1000 / most, 1000 / fewest if fewest else math.inf
    assert interval(1000, crashes) == pytest.approx(expected, rel=1e-4)


def test_the_interval_covers_the_truth_though_rollouts_are_cut_short():
    metres = np.random.default_rng(0).exponential(200, (300, 30))
    spans = [interval(np.minimum(row, 120).sum(), (row < 120).sum()) for row in metres]
    assert 0.94 <= np.mean([low < 200 < high for low, high in spans]) < 1


@pytest.mark.parametrize(
    ("crashes", "other_crashes", "fewest", "most"),
    [(10, 10, 0.27196, 0.72804), (9, 1, 0.0025286, 0.44502), (0, 10, 0.69150, 1), (0, 0, 0, 1)],
)
def test_a_ratios_interval_is_that_of_the_tables_for_a_binomial_share(
    crashes, other_crashes, fewest, most
):
    expected = [2 * share / (1 - share) if share < 1 else math.inf for share in (fewest, most)]
    found = ratio_interval((2000, crashes), (1000, other_crashes))
    assert found == pytest.approx(expected, rel=1e-4)


def test_of_two_equal_policies_one_seldom_seems_better():
    metres = np.random.default_rng(0).exponential(200, (200, 2, 30))
    pairs = ([(np.minimum(row, 120).sum(), (row < 120).sum()) for row in two] for two in metres)
    spans = [ratio_interval(*pair) for pair in pairs]
    assert 0.94 <= np.mean([low < 1 < high for low, high in spans]) < 1


@pytest.mark.slow
def test_policies_are_scored_from_the_same_starts_and_plotted(tmp_path):
    plot = tmp_path / "paths.png"
    result = result_of("eval", "random", "expert", "--episodes", 2, "--plot", plot)
    random, expert = result["policies"]
    starts = [[episode["path"][0] for episode in each["episodes"]] for each in (random, expert)]
    assert starts[0] == starts[1]
    assert result["metres_per_crash"] == random["metres_per_crash"] < expert["interval"][0]
    assert expert["interval"][1] is None
    pixels = np.asarray(Image.open(plot).convert("RGB"), int)[:-50]
    is_red = pixels[..., 0] - pixels[..., 1] > 100
    assert [half.any() for half in np.array_split(is_red, 2, axis=1)] == [True, False]


class Strip:
    """A simulator with only the required members, which can't be copied. It ends at x = 3."""

    wheelbase_m, max_steer_rad, length_m = 0.3, 0.4, 0.6

    def __init__(self, config):
        self._lock = threading.Lock()

    def place(self, seed):
        self.pose, self.speed_mps = (seed % 100 / 100, 0.0, 0.0), 0.0

    def advance(self, steer_rad, speed_mps, duration_s):
        x = self.pose[0] + speed_mps * duration_s
        # It bounces back a long way.
        self.pose, self.speed_mps = (x if x < 3 else x - 1, 0.0, 0.0), speed_mps
        return x >= 3

    def picture(self):
        return np.zeros((9, 16, 3), np.uint8)


def test_cars_drive_together_on_a_simulator_that_has_no_map_and_cannot_be_copied(monkeypatch):
    for module in ("sim.body", "toolkit.evaluate"):
        monkeypatch.setattr(f"rc_car_rl.{module}.open_simulator", Strip)
    config = load_config(None, ["sim.backend=strip"])
    alone, together = (evaluate("random", config, episodes=5, cars=cars) for cars in (1, 3))
    for one, other in zip(alone.drives, together.drives, strict=True):
        assert np.array_equal(one.poses, other.poses)
        assert other.metres == pytest.approx(other.path[-2, 0] - other.path[0, 0])
        assert np.ptp(other.outline_m, axis=0) == pytest.approx((0.6, 0.28))
    assert (together.crashes, together.stops) == (5, 0)


def test_cars_that_drive_together_hold_their_map_once(monkeypatch):
    loads, load_world = [], raycast.load_world
    monkeypatch.setattr(raycast, "load_world", lambda config: loads.append(1) or load_world(config))
    assert (evaluate("random", episodes=6, cars=3).crashes, len(loads)) == (6, 1)


def with_hazards(folder, shift):
    policy = load_policy(file := policy_file(folder))
    encoder = policy.model.members[0].encoder
    encoder.constants.data[1:] += shift / PACE  # the log-odds of a crash, in view and out of it
    file.write_bytes(pack_policy(policy))
    return file


def test_an_imagined_drive_follows_the_real_one_and_misses_a_crash_that_its_model_does(tmp_path):
    config = load_config(None, ["reward.collision_penalty=5"])
    for real in evaluate("random", config, episodes=4, imagine=with_hazards(tmp_path, -9)).drives:
        imagined, steps = real.imagined, len(real.rewards)
        assert (real.end, real.rewards[-1], imagined.end) == ("collision", -5, "timeout")
        assert len(imagined.rewards) == math.ceil(steps / 12) * 12
        assert imagined.path[:steps] == pytest.approx(real.path[:steps], abs=0.25)
        assert imagined.rewards[: steps - 1] == pytest.approx(real.rewards[:-1], abs=0.05)
        assert (imagined.rewards == imagined.cues["speed"]).all()


def test_an_imagined_drive_slows_and_backs_up_where_the_real_one_did(tmp_path, monkeypatch):
    monkeypatch.setattr("rc_car_rl.toolkit.evaluate.SCORED_S", 3)
    intents = [Intent(speed_mps=speed_mps) for speed_mps in [0.5] * 6 + [0.0] * 2 + [-0.5] * 4]
    driver = replay_driver([[0.1]] * 12, intents=intents)
    (real,) = evaluate(driver, episodes=1, imagine=with_hazards(tmp_path, -9)).drives
    assert real.steps_m[-1] == pytest.approx(-0.125, abs=0.01)
    assert real.imagined.path == pytest.approx(real.path, abs=0.05)


def test_an_imagined_drive_encodes_one_frame_for_each_horizon(tmp_path, monkeypatch):
    looks, see = [], Model.see
    monkeypatch.setattr(Model, "see", lambda *given: looks.append(1) or see(*given))
    (real,) = evaluate("random", episodes=1, imagine=with_hazards(tmp_path, -9)).drives
    assert 12 * len(looks) == len(real.imagined.rewards) > 0


def test_an_imagined_drive_is_cut_where_its_crash_becomes_likelier_than_not(tmp_path):
    result = result_of("eval", "random", "--episodes", 3, "--imagine", with_hazards(tmp_path, 4))
    assert result["imagined"]["crashes"] == result["imagined"]["foreseen"] == 3
    for imagined in (episode["imagined"] for episode in result["episodes"]):
        *before, last = imagined["cues"]["collision"]
        assert max(before, default=0) < 0.5 <= last
        assert (imagined["end"], imagined["rewards"][-1]) == ("collision", -1)
    with pytest.raises(RcCarError, match="student, which has no model"):
        evaluate("random", imagine=student_file(tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["png", "svg", "pdf"])
def test_a_plot_replaces_an_earlier_plot_and_no_other_file(tmp_path, suffix):
    command = "eval", "random", "--episodes", 1, "--plot", (plot := tmp_path / f"map.{suffix}")
    plot.write_bytes(b"the user's own")
    with pytest.raises(RcCarError, match="exists"):
        result_of(*command)
    assert plot.read_bytes() == b"the user's own"
    plot.unlink()
    result_of(*command)
    first = plot.read_bytes()
    result_of(*command, "--seed", 1)
    assert plot.read_bytes() != first
