
import numpy as np
import onnxruntime
import pytest

from networks import any_inputs, shaken_policy, shaken_student
from rc_car_rl import load_config
from rc_car_rl.core.observation import observation_of
from rc_car_rl.core.view import FURTHEST_M, RANGES_M
from rc_car_rl.driving.open_policy import PolicyFile
from rc_car_rl.model.file import pack_policy
from rc_car_rl.policy.planner import Planner
from rc_car_rl.toolkit.onnx_export import export_onnx

pytestmark = pytest.mark.slow

TASK = (
    "model.cues={lane: {loss: cross_entropy}}",
    "planner.cues={lane: {cost: 0.3, goal: 1}}",
    "planner.heading_cost=0.2",
    "action.min_speed_mps=0.3",
)
UNSURE = "model.members=2", "planner.pessimism=1", "planner.unsure_cost=0.5"
ODD_FRAMES = "observation.width=150", "observation.height=47", "model.frames=2"
SHORT = "model.horizon=3", "model.terminal_value=true", "model.discount=0.9"


def exported(policy, config, folder):
    source = PolicyFile(folder / "policy", pack_policy(policy))
    export_onnx(source, config, folder / "policy.onnx")
    return source.predictor(), onnxruntime.InferenceSession(folder / "policy.onnx")


def answer(session, inputs):
    names = [port.name for port in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


@pytest.mark.parametrize(
    "changes",
    [
        ("model.encoder=range", *ODD_FRAMES, *TASK),
        ("model.encoder=grid", "observation.colour=false"),
        ("model.encoder=dense", *SHORT, *UNSURE),
        ("observation.inputs=[scan]",),
    ],
    ids=lambda changes: changes[0],
)
def test_the_graph_chooses_what_the_planner_does_with_no_map(changes, tmp_path):
    config, rng = load_config(None, changes), np.random.default_rng(0)
    model, session = exported(shaken_policy(config, 0), config, tmp_path)
    planner = Planner(config, config.model.horizon, may_stretch=model.takes_any_horizon)
    actions = set()
    for _ in range(20):
        inputs = any_inputs(model.info, 1, rng)
        inputs["goal"][:, 0] = config.goal.speed_mps
        own, sight = {name: values[0] for name, values in inputs.items()}, model.see(inputs)
        (plan,) = planner.plan(sight.foresee, config.planner, [observation_of(own)], [None], rng)
        found = answer(session, own)
        assert found["action"] == pytest.approx(planner.action(plan))
        assert found["risk"] == pytest.approx(plan.risks, abs=1e-3)
        assert found["path_m"] == pytest.approx(plan.path_m, abs=1e-3)
        if model.view:
            middles = (sight.ranges[0].cumsum(1) >= 0.5).argmax(1)
            assert found["ranges_m"] == pytest.approx(np.append(RANGES_M, FURTHEST_M)[middles])
        actions.add(found["path_m"].tobytes())
    assert len(actions) > 1


def test_a_students_graph_carries_its_memory(tmp_path):
    config = load_config(None, ["student.recurrent=true", "action.min_speed_mps=0.3"])
    student, session = exported(shaken_student(config, 0), config, tmp_path)
    rng, hidden, memory = np.random.default_rng(0), None, np.zeros(64, "f4")
    for _ in range(4):
        inputs = any_inputs(student.info, 1, rng)
        mean, std, hidden = student.guess(inputs, hidden)
        found = answer(session, {k: v[0] for k, v in inputs.items()} | {"memory": memory})
        memory = found["next_memory"]
        assert found["action"] == pytest.approx(mean.clip((-0.4, 0.3), (0.4, 1.2)), abs=1e-4)
        assert found["std"] == pytest.approx(std, abs=1e-4)
        assert memory == pytest.approx(hidden, abs=1e-4)
