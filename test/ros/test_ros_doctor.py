import json

from geometry_msgs.msg import Accel, Twist, Vector3
from std_msgs.msg import Float32, Float64, Int32

from commands import rc_car_rl
from played_car import CAMERA, PlayedCar
from rc_car_rl.core.errors import NOT_ON_THE_CAR


def doctor(tmp_path, *overrides):
    flags = [word for override in ("car.stale_s=2", *overrides) for word in ("--set", override)]
    result = rc_car_rl(
        "doctor", "--json", "--run", tmp_path / "run", *flags, without=NOT_ON_THE_CAR
    )
    report = json.loads(result.stdout)
    assert result.returncode == (not report["ok"])
    assert all(check["fix"] for check in report["checks"] if check["status"] != "ok")
    assert not (tmp_path / "run").exists()
    return {check["name"]: check for check in report["checks"]}


def failed(checks):
    return {name for name, check in checks.items() if check["status"] == "fail"} - {"planner"}


def test_a_healthy_car_passes_and_is_sent_nothing(running_mock, peer, tmp_path):
    running_mock(set="car.profile=cmd_vel")
    commands = peer.listen("/cmd_vel", Twist)
    checks = doctor(tmp_path, "car.profile=cmd_vel")
    assert (failed(checks), commands) == (set(), [])
    assert checks["gravity"]["detail"] == "9.81 m/s², with z up"
    assert checks["battery"]["status"] == "warn"
    assert "ms at p99" in checks["planner"]["detail"]


def test_each_fault_of_a_badly_set_up_car_is_named_with_its_fix(peer, tmp_path):
    changes = {
        "steer": Float64(),
        "imu": Accel(linear=Vector3(z=9.8)),
        "battery/low": Int32(data=1),
    }
    PlayedCar(peer, changes, lossy=["collision/jolt"]).silent.add("mode")
    peer.publisher("cmd/motor", Float32)
    overrides = ["sampler.min_free_mb=1000000000", "joystick.required=true", "gate.max_motor=0.1"]
    overrides.append("car.profile.commands.steer.sign=-1")
    checks = doctor(tmp_path, *overrides, "car.profile.sensors.camera.topic=eye")
    words = {
        "sensors.camera": f"ROS has /rccar/{CAMERA}",
        "sensors.steer": "type to std_msgs/msg/Float64",
        "sensors.jolt": "qos to best_effort",
        "sensors.mode": "is silent",
        "commands.steer": "nothing listens",
        "commands.drive": "peer also writes",
        "gravity": "up to z",
        "rest": "0.50 m/s",
        "battery": "Charge it",
        "joystick": "joy_node",
        "crashes": "gate.max_motor above",
        "disk": "Make room",
    }
    assert failed(checks) == set(words)
    assert "sensors.steer have opposite signs" in checks["signs"]["detail"]
    for name, text in words.items():
        assert text in checks[name]["detail"] + checks[name]["fix"]
