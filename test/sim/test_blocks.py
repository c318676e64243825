import pytest

from rc_car_rl.core.car import Command
from rig import Rig


@pytest.mark.parametrize("profile", ["rccar", "cmd_vel"])
def test_on_blocks_the_wheels_and_their_sensor_follow_the_command_and_the_body_stands(profile):
    rig = Rig(profile)
    rig.mock.on_blocks, pose = True, rig.body.pose
    assert rig.mock.wheels.words == "still, straight"
    rig.run(Command(0.2, 0.6), 2)
    assert rig.mock.wheels == pytest.approx((0.2, 0.6), abs=0.05)
    assert rig.gate.watch.speed_mps == pytest.approx(0.6, abs=0.05)
    assert (rig.mock.wheels.words, rig.body.pose) == ("forward, left", pose)
    rig.run(Command(-0.2, -0.4), 1)
    assert rig.mock.wheels.words == "backward, right"
    rig.run(Command(0.0, 0.0), 1)
    assert rig.mock.wheels.speed_mps == 0
    rig.mock.on_blocks = False
    rig.run(Command(0.0, 0.6), 1)
    assert rig.body.pose[0] > pose[0] + 0.3
