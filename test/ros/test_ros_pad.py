from sensor_msgs.msg import JointState, Joy

from pads import CONFIRMATION, F710_D
from peers import until


def test_the_gate_hears_mushrs_pad_and_remembers_its_confirmation(start, peer):
    pad, held = peer.node.create_publisher(Joy, "/car/teleop/joy", 10), []
    applied = peer.listen("/car/gate/applied", JointState)

    def repeat():
        joy = F710_D.joy(*held)
        pad.publish(Joy(axes=joy.axes.tolist(), buttons=joy.buttons.tolist()))

    def press(*buttons):
        for button in buttons:
            for held[:] in ([], [button], []):
                heard = len(applied)
                until(lambda: len(applied) > heard + 3)  # noqa: B023

    def stops():
        return applied[-1].header.frame_id.split("; ")

    peer.node.create_timer(0.03, repeat)
    settings = "car.namespace=/car joystick.timeout_s=5"
    gate = start("safety_gate", set=settings)
    until(lambda: "B, X, LB, Back, Start" in gate.log)
    press("B", "B", "X", "RT", "Start")
    assert "e-stop" in stops()
    press(*CONFIRMATION, "X")
    until(lambda: "disarmed" in stops())
    gate.terminate()
    gate.wait(60)

    gate = start("safety_gate", set=settings)
    until(lambda: press("Start") or not {"disarmed", "gate exiting"} & set(stops()))
    press("B")
    until(lambda: "e-stop" in stops())
