"""What a shipped profile's name meant in the configs that earlier versions stored."""

from typing import Any

# The names had these values in these versions. What only adds to the car's safety, such as
# ``stack``, applies to an earlier config too.
CONFIG_VERSIONS, PROFILE_VERSIONS = ("1", "2", "3"), ("1",)
_BY_ODOMETRY = {"type": "nav_msgs/Odometry", "field": "pose.pose.orientation"}
VALUES: dict[str, dict[str, Any]] = {
    "f1tenth": {"sensors": {"speed": {"sign": 1}, "heading": {"topic": "odom", **_BY_ODOMETRY}}},
    "mushr": {"max_speed_mps": 2, "sensors": {"heading": {"topic": "vesc/odom", **_BY_ODOMETRY}}},
}
