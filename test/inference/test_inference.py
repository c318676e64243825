"""The NumPy networks give what torch's give."""

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from folders import SAMPLES
from networks import any_inputs, shaken_policy, shaken_student, stored_policies
from rc_car_rl import load_config
from rc_car_rl.core.errors import PolicyError
from rc_car_rl.inference.file import blank_predictor, open_predictor
from rc_car_rl.model.file import pack_policy
from rc_car_rl.model.tensor_file import pack_tensors
from rc_car_rl.run.directory import POLICY_KIND
from torch_peer import open_with_torch

CUES = "model.cues={lane: {loss: cross_entropy}, bend: {loss: squared}}"


def setting(key, values):
    return values.map(lambda value: f"{key}={value}")


def any_of(*choices):
    return st.lists(st.one_of(*choices), max_size=6, unique_by=lambda text: text.split("=")[0])


PICTURES = (
    setting("observation.width", st.integers(16, 150)),
    setting("observation.height", st.integers(16, 80)),
    st.just("observation.colour=false"),
    st.just("action.min_speed_mps=0.3"),
)
MODELS = any_of(
    *PICTURES,
    setting("model.frames", st.integers(1, 3)),
    setting("model.hidden", st.integers(8, 40)),
    setting("model.members", st.integers(1, 3)),
    setting("model.horizon_weighting", st.sampled_from(["final", "exponential"])),
    setting("step_s", st.sampled_from([0.05, 0.1])),
    st.sampled_from([CUES, "model.terminal_value=true"]),
)
STUDENTS = any_of(
    *PICTURES,
    setting("student.frames", st.integers(1, 3)),
    setting("student.hidden", st.integers(8, 40)),
    st.sampled_from(["student.sees_state=false", "student.sees_heading=true"]),
)
KINDS = [
    "model.encoder=range",
    "model.encoder=pretrained",
    "model.encoder=grid",
    "model.encoder=dense",
]


def assert_alike(ours, theirs):
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=2e-4)


def assert_foresee_alike(data, rng, samples=0):
    ours, theirs = open_predictor(data), open_with_torch(data)
    assert (ours.view, ours.takes_any_horizon) == (theirs.view, theirs.takes_any_horizon)
    assert ours.steering == pytest.approx(theirs.steering)
    cars, horizon = rng.integers(1, 4), rng.integers(1, 20)
    inputs = any_inputs(ours.info, cars, rng)
    our_sight, their_sight = ours.see(inputs, samples, 5), theirs.see(inputs, samples, 5)
    if ours.view:
        assert_alike(our_sight.ranges, their_sight.ranges)
    for _ in range(2):
        tried = rng.uniform((-0.4, 0), (0.4, 1.5), (cars, 7, horizon, 2)).astype("f4")
        found, wanted = our_sight.foresee(tried), their_sight.foresee(tried)
        assert found.cues.keys() == wanted.cues.keys()
        for name in wanted.cues:
            assert_alike(found.cues[name], wanted.cues[name])
        for part in ("danger", "paths_m", "beyond"):
            assert_alike(getattr(found, part), getattr(wanted, part))


@pytest.mark.parametrize("kind", [*KINDS, "observation.inputs=[scan]"])
@settings(max_examples=15)
@given(changes=MODELS, seed=st.integers(0, 1000))
@example(changes=[CUES, "model.terminal_value=true", "model.members=2"], seed=0)
def test_any_model_foresees_what_torch_does(kind, changes, seed):
    policy = shaken_policy(load_config(None, [kind, "model.discount=0.9", *changes]), seed)
    assert_foresee_alike(pack_policy(policy), np.random.default_rng(seed))


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_dropout_gives_the_same_opinions(kind, monkeypatch):
    draws = np.random.default_rng(5)
    monkeypatch.setattr(torch, "rand", lambda shape, **_: torch.tensor(draws.random(shape)))
    policy = shaken_policy(load_config(None, [kind, "model.members=2"]), 1)
    assert_foresee_alike(pack_policy(policy), np.random.default_rng(0), samples=3)


@pytest.mark.parametrize("file", stored_policies(), ids=lambda file: str(file.relative_to(SAMPLES)))
def test_a_policy_of_an_earlier_release_says_what_torch_does(file):
    data, rng = file.read_bytes(), np.random.default_rng(0)
    is_student = hasattr(open_predictor(data), "guess")
    (assert_guess_alike if is_student else assert_foresee_alike)(data, rng)


def assert_guess_alike(data, rng):
    ours, theirs = open_predictor(data), open_with_torch(data)
    our_memory = their_memory = None
    for steps in (1, 3, 1):
        inputs = any_inputs(ours.info, steps, rng)
        *found, our_memory = ours.guess(inputs, our_memory)
        *wanted, their_memory = theirs.guess(inputs, their_memory)
        assert_alike(np.array(found), np.array(wanted))


@pytest.mark.parametrize("recurrent", [False, True])
@settings(max_examples=15)
@given(changes=STUDENTS, seed=st.integers(0, 1000))
def test_any_student_guesses_what_torch_does(recurrent, changes, seed):
    config = load_config(None, [f"student.recurrent={recurrent}", *changes])
    assert_guess_alike(pack_policy(shaken_student(config, seed)), np.random.default_rng(seed))


@pytest.mark.parametrize("fault", ["missing", "extra", "misshapen"])
def test_weights_that_do_not_fit_their_description_are_refused(fault):
    policy = shaken_policy(load_config(None, []), 0)
    weights, name = policy.model.state_dict(), "members.0.encoder.by_row.bias"
    if fault == "missing":
        del weights[name]
    else:
        weights[name + "es" if fault == "extra" else name] = torch.zeros(1)
    with pytest.raises(PolicyError, match="don't fit"):
        open_predictor(pack_tensors(POLICY_KIND, policy.info, weights))


@pytest.mark.parametrize("kind", [*KINDS, "observation.inputs=[scan]"])
def test_a_blank_model_of_any_kind_drives_the_configs_bicycle(kind):
    config = load_config(None, [kind, CUES])
    blank = blank_predictor(config)
    inputs = any_inputs(blank.info, 1, np.random.default_rng(0))
    inputs["state"][:] = 0, 0, 1, 0, 0
    outlook = blank.see(inputs).foresee(np.full((1, 1, 12, 2), (0, 1), "f4"))
    assert outlook.paths_m[0, 0, -1] == pytest.approx((12 * config.step_s, 0), abs=1e-4)
    assert np.isfinite(outlook.danger).all()
    assert blank.steering.turn_per_m == pytest.approx(1 / config.wheelbase_m)
