"""A web page that shows a run and works its car. It knows no ROS: the node brings that."""

LOOPBACK = "127.0.0.1"
CAMERA_HEIGHT_M = 0.15  # the simulator's
