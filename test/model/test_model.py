import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from drives import pool_of
from folders import CONFIGS
from rc_car_rl import load_config
from rc_car_rl.core.episode import Episode
from rc_car_rl.core.observation import SPEED, STEER
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.model.file import new_model
from rc_car_rl.model.loss import errors, losses, value_labels
from rc_car_rl.model.network import Prediction, chance
from rc_car_rl.model.optim import Adam
from rc_car_rl.policy.sequences import drawn, lattice
from rc_car_rl.replay.batches import Batches
from rc_car_rl.replay.examples import Bootstrap
from rc_car_rl.replay.labellers import Labellers
from rc_car_rl.sim.raycast import Chassis
from rc_car_rl.sim.world import World
from rc_car_rl.training.learner import Learner

VALUED = "model.terminal_value=true", "model.discount=0.5"


def model_for(*overrides):
    return new_model(load_config(None, overrides))


def frames(count, shape=(36, 64, 3)):
    generator = torch.Generator().manual_seed(0)
    return torch.randint(256, (count, 1, *shape), dtype=torch.uint8, generator=generator)


def predicted(crashed, value=None):
    def as_logs(chances):
        return torch.log1p(-torch.tensor(chances)[None, None, None])

    return Prediction({"collision": as_logs(crashed)}, value and as_logs(value), None)


@pytest.mark.parametrize("encoder", ["range", "grid", "dense"])
@settings(max_examples=11)
@given(seed=st.integers(0, 9), cut=st.integers(1, 11))
def test_the_chance_of_a_crash_never_falls_and_no_cue_depends_on_later_actions(encoder, seed, cut):
    model, rng = model_for(f"model.{encoder=}", f"{seed=}"), np.random.default_rng(seed)
    actions = torch.tensor(rng.uniform((-0.5, -1), (0.5, 3), (2, 4, 12, 2)), dtype=torch.float32)
    sight = model.see({"image": frames(2), "state": torch.zeros(2, 5)})
    cues = model.predict(sight, actions).cues
    assert (chance(cues["collision"]).diff() >= 0).all()
    assert (chance(cues["takeover"]).diff() >= 0).all()
    actions[:, :, cut:] *= -1
    changed = model.predict(sight, actions).cues
    for name in cues:
        assert torch.allclose(changed[name][..., :cut], cues[name][..., :cut], atol=1e-5)
    assert not torch.equal(changed["collision"], cues["collision"])


@pytest.mark.parametrize("encoder", ["range", "grid", "dense"])
@pytest.mark.parametrize("shape", [(16, 16, 1), (75, 100, 3)])
def test_any_size_of_frame_and_a_standing_car_give_finite_gradients(encoder, shape):
    sizes = {"height": shape[0], "width": shape[1], "colour": shape[2] == 3}
    model = model_for(f"model.{encoder=}", f"observation={sizes}", "model.delay_s=0")
    cues = model.predict(
        model.see({"image": frames(2, shape), "state": torch.zeros(2, 5)}), torch.zeros(2, 1, 12, 2)
    ).cues
    sum(cue.sum() for cue in cues.values()).backward()
    assert all(p.grad.isfinite().all() for p in model.parameters())


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ((), (0.2 + 0.6) / 2),
        (("model.horizon_weighting=final",), 0.6),
        (("model.horizon_weighting=exponential", "model.horizon_decay=0.5"), (0.2 + 0.3) / 1.5),
        (("model.horizon_weighting=final", *VALUED), 0.2 + 0.5 * 0.4 + 0.5 * 0.4 * 0.25),
        (VALUED, (0.2 + 0.45) / 2),
    ],
)
def test_danger_discounts_and_weights_the_horizon(keys, expected):
    model = model_for("model.horizon=2", *keys)
    value = 0.25 if model.config.terminal_value else None
    assert model.danger(predicted([0.2, 0.6], value)).item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("loss", "said", "expected"),
    [
        ("cross_entropy", math.log(0.75), [-math.log(0.75), -math.log(0.25), 0]),
        ("squared", 1.5, [2.25, 0.25, 0]),
        ("huber", 1.5, [1.0, 0.125, 0]),
    ],
)
def test_each_loss_has_its_value_and_an_unknown_label_teaches_nothing(loss, said, expected):
    guesses, labels = torch.full((3,), said, requires_grad=True), torch.tensor([0, 1, math.nan])
    wrong = errors(loss, guesses, labels, is_chance=loss == "cross_entropy")
    wrong.sum().backward()
    assert wrong.tolist() == pytest.approx(expected, abs=1e-5)
    assert (guesses.grad != 0).tolist() == [True, True, False]


def test_the_loss_is_the_mean_over_the_horizon_and_the_value():
    config = load_config(None, ["model.horizon=2", *VALUED, "trainer.value_loss=squared"])
    labels, value = {"collision": torch.tensor([[[0.0, 1.0]]])}, torch.tensor([[0.75]])
    found = losses(new_model(config), predicted([0.2, 0.6], 0.25), labels, value, config.trainer)
    collision = -(math.log(0.8) + math.log(0.6)) / 2
    assert [part.item() for part in found] == pytest.approx(
        [collision + 0.25, collision, collision + 0.25], abs=1e-5
    )


def test_double_estimation_rates_with_one_network_what_the_other_picks():
    config = load_config(CONFIGS / "q_learning.yaml")
    target, other = (new_model(config.model_copy(update={"seed": seed})) for seed in (0, 1))
    for model, sign in ((target, 1), (other, -1)):
        model.members[0].heads.weight.data = sign * torch.linspace(-1, 1, 128).view(2, 64)
    sequences, states = torch.tensor(lattice(config.action, 9, 1)), torch.ones(3, 5) / 4
    bootstrap = Bootstrap(
        {"image": frames(3), "state": states},
        torch.tensor([0, 0.9, 0]),
        torch.tensor([0.9, 0, 0.5]),
    )
    rated, picked = (
        m.danger(
            m.predict(m.see({"image": frames(3), "state": states}), sequences.expand(3, -1, -1, -1))
        )[0]
        for m in (target, other)
    )
    single, double = (value_labels(target, m, bootstrap, sequences)[0] for m in (target, other))
    assert torch.allclose(single, bootstrap.seen + bootstrap.discount * rated.amin(1))
    assert torch.allclose(
        double, bootstrap.seen + bootstrap.discount * rated[range(3), picked.argmin(1)]
    )
    assert double[0] > single[0]


def doomed(steps):
    """Each frame's shade tells how many steps are left, and no action helps."""
    shades = np.arange(steps + 1, dtype=np.uint8)[::-1] * 50
    states, actions = np.zeros((steps + 1, 5), np.float32), np.zeros((steps, 2), np.float32)
    images = np.broadcast_to(shades[:, None, None, None], (steps + 1, 16, 16, 3))
    unused = np.zeros(steps, np.int64), np.zeros(steps)
    return Episode(
        {"image": images, "state": states, "goal": states[:, :2]},
        actions,
        actions,
        *unused,
        "collision",
    )


@pytest.mark.slow
@pytest.mark.parametrize("file", ["q_learning.yaml", "n_step.yaml"])
def test_the_value_configs_carry_a_crash_back_beyond_their_horizon(file):
    small = "observation={width: 16, height: 16}", "model.encoder=dense", "model.hidden=16"
    still = "action={min_speed_mps: 0, max_speed_mps: 0, max_steer_rad: 0.001}", "model.dropout=0"
    quick = "trainer.target_first_update=10", "trainer.target_every_updates=10"
    exact = "trainer.light_jitter=0", "model.discount=0.7", "trainer.learning_rate=0.005"
    config = load_config(CONFIGS / file, [*small, *still, *quick, *exact, "trainer.batch_size=16"])
    learner, batches, episode = Learner(config), Batches(config, Labellers({})), doomed(4)
    with pool_of([episode]) as pool:
        for update in range(125):
            learner.update(batches.batch(pool, update))
    model = learner.model
    sight = model.see(
        {"image": torch.tensor(episode.images[:4, None].copy()), "state": torch.zeros(4, 5)}
    )
    dangers = model.danger(model.predict(sight, torch.zeros(4, 1, 1, 2))).ravel().tolist()
    assert dangers == pytest.approx([0.7**3, 0.7**2, 0.7, 1], abs=0.07)


def test_the_collision_config_is_the_default():
    assert load_config(CONFIGS / "collision.yaml") == load_config()


def test_the_target_network_is_first_copied_when_set_and_then_at_its_interval():
    keys = "trainer.target_first_update=3", "trainer.target_every_updates=2", "model.encoder=dense"
    config = load_config(
        CONFIGS / "q_learning.yaml", [*keys, "observation={width: 16, height: 16}"]
    )
    learner, batches, copied = Learner(config), Batches(config, Labellers({})), []
    with pool_of([doomed(4)]) as pool:
        for update in range(6):
            learner.update(batches.batch(pool, update))
            pairs = zip(learner.model.parameters(), learner.target.parameters(), strict=True)
            copied.append(all(torch.equal(*pair) for pair in pairs))
    assert copied == [False, False, True, False, True, False]


@pytest.mark.slow
def test_the_motion_learns_another_cars_wheelbase_and_delay_from_its_own_sensors():
    config = load_config(None, ["action.min_speed_mps=0.4"])
    simulator, motion = SimEnv(config).simulator, new_model(config).motion
    simulator.world = World(np.zeros((400, 400), np.uint8), 0.05)
    simulator.chassis = Chassis(0.45, 0.01, 0.3)
    simulator.put(np.array([10, 10, 0, 1.0, 0.1]))
    actions = drawn(config.action, 64, 12, np.random.default_rng(0))
    late = actions.copy()  # its steering obeys a whole step late
    late[:, 0, 0], late[:, 1:, 0] = 0.1, actions[:, :-1, 0]
    position_m, heading_rad, speed_mps, crashed = (
        torch.tensor(part, dtype=torch.float32) for part in simulator.foresee(late, 0.25)
    )
    assert not crashed.any()
    states, optimiser = torch.zeros(1, 5), Adam(motion, 0.002, 0)
    states[0, SPEED], states[0, STEER] = 1.0, 0.1
    for _ in range(500):
        track = motion(states, torch.tensor(actions[None]), torch.zeros(1))
        motion.zero_grad()
        gaps = track.heading_rad - heading_rad, track.speed_mps - speed_mps
        sum(gap.square().mean() for gap in gaps).backward()
        optimiser.step()
    expected = {"turn_per_m": 1 / 0.45, "delay_s": 0.255, "speed_gain": 1, "motor_lag_s": 0.3}
    assert motion.learned() == pytest.approx(expected, rel=0.05)
    assert torch.hypot(track.x_m - position_m[..., 0], track.y_m - position_m[..., 1]).max() < 0.1


def test_members_and_dropout_samples_each_give_an_opinion_from_one_look_at_the_frame():
    model, looks = model_for("model.members=2"), []
    model.members[0].encoder.convolutions.register_forward_hook(lambda *_: looks.append(1))
    actions = torch.ones(1, 1, 12, 2) / 4
    for samples, opinions in ((0, 2), (3, 6)):
        sight = model.see(
            {"image": frames(1), "state": torch.zeros(1, 5)},
            samples,
            torch.Generator().manual_seed(0),
        )
        assert len(set(model.danger(model.predict(sight, actions)).ravel().tolist())) == opinions
    assert len(looks) == 2
