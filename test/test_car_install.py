"""A car that has only requirements-car.txt. The ROS tests run its nodes in that way too."""

import ast
import json
import subprocess
import sys

import pytest
from packaging.requirements import Requirement

from commands import ON_THE_CAR, RC_CAR_RL
from folders import ROOT, SAMPLES
from networks import shaken_policy, shaken_student, stored_policies
from rc_car_rl import load_config
from rc_car_rl.core.errors import NOT_ON_THE_CAR
from rc_car_rl.model.file import pack_policy

DECIDE = """
import sys, numpy
from rc_car_rl.driving.open_policy import checked_driver, completed, opened
from rc_car_rl.env.spaces import action_space, observation_space
from rc_car_rl.policy.driver import DriverState
import rc_car_rl.report.save_evaluation, rc_car_rl.setup.stages
for policy in map(opened, sys.argv[1:]):
    config = completed(policy, None)
    seen, rng = observation_space(config).sample(), numpy.random.default_rng(0)
    action = checked_driver(policy, config).decide(DriverState(), seen, rng).action
    print(action_space(config.action).contains(action))
"""


def on_the_car(*command):
    return subprocess.run([*ON_THE_CAR, *map(str, command)], capture_output=True, text=True)


def test_the_cars_list_is_the_packages_less_what_only_a_trainer_needs():
    (whole,) = (
        ast.literal_eval(node.value)
        for node in ast.walk(ast.parse((ROOT / "setup.py").read_text()))
        if isinstance(node, ast.keyword) and node.arg == "install_requires"
    )
    lines = (ROOT / "requirements-car.txt").read_text().splitlines()
    listed = [line for line in lines if line and not line.startswith("#")]
    wanted = [line for line in whole if Requirement(line).name not in NOT_ON_THE_CAR]
    assert sorted(line for line in listed if ";" not in line) == sorted(wanted)
    assert len(whole) - len(wanted) == len(NOT_ON_THE_CAR)


def test_ubuntus_pythons_get_the_numpy_that_its_scipy_and_ros_are_built_for():
    lines = (ROOT / "requirements-car.txt").read_text().splitlines()
    wishes = [Requirement(line) for line in lines if line.startswith("numpy")]
    for version in ("3.10", "3.12"):
        held = [w for w in wishes if not w.marker or w.marker.evaluate({"python_version": version})]
        assert all("1.26.4" in wish.specifier for wish in held)
        assert not all("2.0.0" in wish.specifier for wish in held)


def test_every_kind_of_policy_and_every_stored_one_decides_there(tmp_path):
    kinds = "model.encoder=range", "model.encoder=dense", "observation.inputs=[scan]"
    made = [shaken_policy(load_config(None, [kind]), 0) for kind in kinds]
    made.append(shaken_student(load_config(None, ["student.recurrent=true"]), 0))
    files = [tmp_path / f"{number}.safetensors" for number in range(len(made))]
    for file, policy in zip(files, made, strict=True):
        file.write_bytes(pack_policy(policy))
    files += [*stored_policies(), "start"]
    result = on_the_car(sys.executable, "-c", DECIDE, *files)
    assert result.stdout.split() == ["True"] * len(files), result.stderr


def test_it_describes_a_policy_and_says_where_to_export_one(tmp_path):
    policy = SAMPLES / "format_1" / "policies" / "v000001.safetensors"
    described = on_the_car(*RC_CAR_RL, "inspect", policy, "--json")
    assert "dense" in json.dumps(json.loads(described.stdout))
    result = on_the_car(*RC_CAR_RL, "export", policy, "--out", tmp_path / "policy.onnx")
    assert result.returncode == 1
    assert " ".join(result.stderr.split()).startswith("error: this needs torch, which requirements")


@pytest.mark.parametrize("imports", ["rc_car_rl, gymnasium", "gymnasium, rc_car_rl"])
def test_the_simulator_is_registered_in_either_order(imports):
    script = f"import {imports}; print(gymnasium.spec('RcCarSim-v0').entry_point)"
    assert on_the_car(sys.executable, "-c", script).stdout == "rc_car_rl.env.sim_env:SimEnv\n"


def test_the_gate_and_the_dashboard_load_no_gymnasium():
    modules = "safety_gate", "safety_watchdog", "dashboard"
    imports = ", ".join(f"rc_car_rl.ros.{name}" for name in modules)
    script = f"import sys, {imports}; print('gymnasium' in sys.modules)"
    assert on_the_car(sys.executable, "-c", script).stdout == "False\n"
