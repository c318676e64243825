import re
import runpy

import numpy as np
import onnxruntime
import pytest
import torch
from views import wall_ahead

from commands import printed, result_of
from folders import ROOT
from networks import any_inputs, shaken_policy, shaken_student
from rc_car_rl import load_config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.observation import observation_of
from rc_car_rl.core.sectors import DIRECTIONS
from rc_car_rl.core.view import FURTHEST_M, RANGES_M
from rc_car_rl.driving.open_policy import PolicyFile, opened
from rc_car_rl.inference.file import open_predictor
from rc_car_rl.model.file import pack_policy, untrained_policy
from rc_car_rl.model.whole_drivers import Planning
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
ODD_FRAMES = (
    "observation.width=150",
    "observation.height=47",
    "model.frames=2",
    "observation.colour=false",
)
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
    [("model.encoder=grid", *TASK), ("model.encoder=dense", *SHORT, *UNSURE)],
    ids=["grid", "dense"],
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
        actions.add(found["path_m"].tobytes())
    assert len(actions) > 1


def test_a_graph_gives_its_models_ranges_and_remembers_them(tmp_path):
    config, rng = load_config(None, ODD_FRAMES), np.random.default_rng(0)
    policy = shaken_policy(config, 0)
    policy.model.members[0].encoder.by_column.bias.data += 4  # so that some things are near
    model, session = exported(policy, config, tmp_path)
    in_torch, memory = Planning(policy, config), np.zeros((8, 128, 3), "f4")
    for _ in range(5):
        inputs = any_inputs(model.info, 1, rng)
        own = {name: inputs[name][0] for name in ("image", "state", "goal")} | {"memory": memory}
        found = answer(session, own)
        middles = (model.see(inputs).ranges[0].cumsum(1) >= 0.5).argmax(1)
        assert found["ranges_m"] == pytest.approx(np.append(RANGES_M, FURTHEST_M)[middles])
        with torch.no_grad():
            wanted = in_torch(*map(torch.tensor, own.values()))
        for ours, theirs in zip(found.values(), wanted, strict=True):
            assert ours == pytest.approx(theirs.numpy(), abs=1e-3)
        memory = found["next_memory"]
    assert memory[..., 2].any()


@pytest.mark.parametrize("side", [1, -1])
def test_a_remembered_thing_is_passed_on_its_other_side_and_comes_nearer(side):
    config = load_config(None, [])
    driver, memory = Planning(untrained_policy(config), config), torch.zeros(8, 64, 3)
    image, state = torch.zeros(1, 36, 64, 3), torch.tensor((0, 0, 1.2, 0, 0))
    memory[-1, :, 0], memory[-1, :, 1], memory[-1, :, 2] = 1.5, side * torch.linspace(0, 2, 64), 1
    with torch.no_grad():
        action, risk, path_m, _, after = driver(image, state, torch.tensor((1.2, 0)), memory)
    assert side * action < 0 and side * path_m[4, 1] < -0.2 and not risk.any()
    assert after[-2, 0, 0] == pytest.approx(1.2, abs=0.05)


def test_a_lidars_graph_turns_away_from_a_wall(tmp_path):
    config = load_config(None, ["observation.inputs=[scan]"])
    _, session = exported(untrained_policy(config), config, tmp_path)
    for side in (1, -1):
        towards = DIRECTIONS @ (0.6, side * 0.8)
        scan = np.stack((0.9 / np.maximum(towards, 0.1), towards > 0.1), -1)
        inputs = {"scan": scan[None], "state": (0, 0, 1.2, 0, 0), "goal": (1.2, 0)}
        found = answer(session, {name: np.array(values, "f4") for name, values in inputs.items()})
        assert side * found["action"] < 0 and not found["risk"].any()


def test_the_command_exports_a_student_that_the_example_drives(tmp_path, monkeypatch, capsys):
    config = load_config(None, ["student.recurrent=true", "action.min_speed_mps=0.3"])
    file, out = tmp_path / "student.safetensors", tmp_path / "new" / "student.ONNX"
    file.write_bytes(pack_policy(shaken_student(config, 0)))
    result = result_of("export", file, "--out", out)
    assert result["inputs"] == {"image": [2, 36, 64, 3], "state": [5], "goal": [2], "memory": [64]}
    assert str(ROOT).encode() not in out.read_bytes()
    student, session = open_predictor(file.read_bytes()), onnxruntime.InferenceSession(out)
    rng, hidden, memory = np.random.default_rng(0), None, np.zeros(64, "f4")
    for _ in range(4):
        inputs = any_inputs(student.info, 1, rng)
        mean, std, hidden = student.guess(inputs, hidden)
        found = answer(session, {k: v[0] for k, v in inputs.items()} | {"memory": memory})
        memory = found["next_memory"]
        assert found["action"] == pytest.approx(mean.clip((-0.4, 0.3), (0.4, 1.2)), abs=1e-4)
        assert found["std"] == pytest.approx(std, abs=1e-4)
        assert memory == pytest.approx(hidden, abs=1e-4)

    monkeypatch.setattr("sys.argv", ["drive_onnx.py", str(out), "--rollouts", "1"])
    runpy.run_path(str(ROOT / "examples" / "drive_onnx.py"), run_name="__main__")
    assert float(re.fullmatch(r"rollout 1: (.*) m, .*crash.*\n", capsys.readouterr().out)[1]) > 0.5
    with pytest.raises(RcCarError, match="exists"):
        printed("export", file, "--out", out)
    with pytest.raises(RcCarError, match="damaged"):
        printed("export", out, "--out", tmp_path / "again.onnx")


def test_start_is_exported_for_the_configs_car_and_finds_the_horizon_in_each_frame(tmp_path):
    changes = "observation.width=80", "observation.height=60", "car.speed_mps=0.6"
    flags = [word for change in changes for word in ("--set", change)]
    result_of("export", "start", "--out", tmp_path / "start.onnx", *flags)
    session = onnxruntime.InferenceSession(tmp_path / "start.onnx")
    model = opened("start").predictor(load_config(None, changes))
    for foot in (0.4, 0.8):
        inputs = {"image": wall_ahead(foot, (60, 80))[None], "state": np.zeros(5, "f4")}
        others = {"goal": np.zeros(2, "f4"), "memory": np.zeros((8, 80, 3), "f4")}
        ranges = model.see({name: values[None] for name, values in inputs.items()}).ranges[0]
        wanted_m = np.append(RANGES_M, FURTHEST_M)[(ranges.cumsum(1) >= 0.5).argmax(1)]
        assert answer(session, inputs | others)["ranges_m"] == pytest.approx(wanted_m)
