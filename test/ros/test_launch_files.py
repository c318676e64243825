import json
import re
from importlib.metadata import distribution
from xml.etree import ElementTree

import pytest
import yaml

from folders import ROOT
from rc_car_rl import load_config
from rc_car_rl.car import topics
from rc_car_rl.dashboard.plan_messages import TOPICS
from rc_car_rl.ros import demo, discovery, executables
from rc_car_rl.ros.executables import PARAMETERS

NODES = {
    "mock": {"mock_car", "safety_gate", "sampler", "trainer", "dashboard"},
    "car": {"safety_gate", "sampler", "serial_car", "pwm_car", "uploader", "trainer", "dashboard"},
    "trainer": {"trainer", "dashboard"},
}


def parse(name):
    return ElementTree.parse(ROOT / "launch" / f"{name}.launch.xml").getroot()


def parameters_of(node, arguments):
    parameters = {}
    for parameter in node.iter("param"):
        text = re.sub(r"\$\(var (\w+)\)", lambda name: arguments[name[1]], parameter.get("value"))
        text = re.sub(r"\$\(eval '(.*) != 1'\)", lambda left: str(float(left[1]) != 1), text)
        is_text = parameter.get("type") == "str"
        parameters[parameter.get("name")] = text if is_text else yaml.safe_load(text)
    return parameters


@pytest.mark.parametrize("name", NODES)
def test_a_launch_file_names_real_executables_and_parameters_and_documents_its_arguments(name):
    launch, scripts = parse(name), distribution("rc_car_rl").entry_points
    arguments = {arg.get("name"): arg.get("default") for arg in launch.iter("arg")}
    manual = (ROOT / "docs" / "ros.md").read_text()
    assert all(
        arg.get("description") and f"`{arg.get('name')}`" in manual for arg in launch.iter("arg")
    )
    ours = launch.findall("node[@pkg='rc_car_rl']")
    assert {node.get("exec") for node in ours} == NODES[name]
    for node in ours:
        executable = node.get("exec")
        assert callable(scripts[executable].load())
        assert (ROOT / "scripts" / executable).stat().st_mode & 0o100
        defaults = {**PARAMETERS[executable], "use_sim_time": False}
        for key, value in parameters_of(node, arguments).items():
            assert type(value) is type(defaults[key])


def test_on_the_car_the_gate_is_respawned_and_nothing_arms_it():
    (gate,) = (node for node in parse("car").iter("node") if node.get("exec") == "safety_gate")
    assert gate.get("respawn") == "true"
    assert not {"mock", "use_sim_time"} & {param.get("name") for param in gate.iter("param")}


@pytest.mark.parametrize("name", NODES)
def test_a_launched_dashboard_is_local_takes_a_free_port_and_ends_nothing_else(name):
    launch = parse(name)
    node = launch.find("node[@exec='dashboard']")
    given = parameters_of(node, {arg.get("name"): arg.get("default") for arg in launch.iter("arg")})
    assert (given["host"], given["port"]) == ("127.0.0.1", 0)
    assert not any(re.search("dashboard|trainer", let.get("value")) for let in launch.iter("let"))


@pytest.mark.parametrize("name", NODES)
def test_a_launch_file_uses_nothing_that_humble_lacks(name):
    text = (ROOT / "launch" / f"{name}.launch.xml").read_text()
    assert set(re.findall(r"\$\(([\w-]+)", text)) <= {"var", "env", "eval", "dirname"}
    known = {
        "pkg",
        "exec",
        "namespace",
        "output",
        "respawn",
        "respawn_delay",
        "exec_name",
        "launch-prefix",
        "if",
    }
    assert {key for node in parse(name).iter("node") for key in node.attrib} <= known


@pytest.mark.parametrize(
    ("changes", "facts"),
    [
        ("", [False, "/rccar", "/rccar/joy"]),
        ("car.profile=jetracer", [True, "/", "/joy"]),
        ("car.profile=donkeycar car.namespace=/red joystick.topic=pad", [True, "/red", "/red/pad"]),
    ],
)
def test_the_cars_launch_file_is_told_of_its_drivers(changes, facts, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["launch_facts", str(tmp_path / "run"), "", changes])
    assert executables.launch_facts() == 0
    told = json.loads(capsys.readouterr().out)
    assert [told[key] for key in ("has_pwm", "car_namespace", "joy_topic")] == facts
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("distribution", "only"), [("humble", "1"), ("jazzy", None), ("", None)])
def test_the_mock_is_confined_in_the_way_that_its_ros_knows(distribution, only, monkeypatch):
    monkeypatch.setattr("os.environ", environment := {"ROS_DISTRO": distribution})
    discovery.confine_to_localhost()
    assert environment.get("ROS_LOCALHOST_ONLY") == only


def test_the_rviz_config_shows_the_default_cars_camera_and_plan():
    config = load_config()
    shown = yaml.safe_load((ROOT / "config" / "rc_car_rl.rviz").read_text())[
        "Visualization Manager"
    ]
    wanted = {config.car.profile.sensors.camera.topic, *TOPICS} - {topics.PLAN_STATUS}
    named = {display["Topic"]["Value"] for display in shown["Displays"] if "Topic" in display}
    assert named == {topics.full_name(config.car.namespace, topic) for topic in wanted}
    assert shown["Global Options"]["Fixed Frame"] == config.planner.frame_id


@pytest.mark.parametrize("speed", [1.0, 20.0])
def test_the_mock_launch_file_agrees_with_demo(speed):
    launch = parse("mock")
    arguments = {arg.get("name"): arg.get("default") for arg in launch.iter("arg")}
    arguments.update(run_dir="a run", speed=str(speed))
    for node in launch.findall("node[@exec!='dashboard']"):
        assert parameters_of(node, arguments) == demo.node_parameters(
            node.get("exec"), "a run", speed
        )
    variables = {e.get("name"): e.get("value") for e in launch.iter("set_env")}
    assert variables == discovery.SET_ENVIRONMENT | discovery.HUMBLE_ENVIRONMENT
    assert tuple(e.get("name") for e in launch.iter("unset_env")) == discovery.UNSET_ENVIRONMENT
    assert all(parameters_of(node, arguments)["own_domain"] for node in launch.iter("node"))
    tags = [element.tag for element in launch]
    assert set(tags[tags.index("node") :]) == {"node"}
