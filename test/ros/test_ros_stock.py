"""F1TENTH's stack over DDS, in standard types, since ackermann_msgs has no wheel."""

from test_ros_benchmarks import PATIENT, benchmark


def test_the_estop_the_cap_and_the_watchdog_bind_their_teleop(tmp_path):
    arguments = "--cars", "f1tenth+mux", "--twist", "--seconds", "0.5"
    benchmark("stock", tmp_path, *arguments, *PATIENT, "joystick.timeout_s=3")
