"""What a shipped profile's name meant in the configs that earlier versions stored."""

from typing import Any

_VERSIONS = "1", "2", "3"  # of the config, in which the names had these values
_BY_ODOMETRY = {"type": "nav_msgs/Odometry", "field": "pose.pose.orientation"}
VALUES: dict[str, dict[str, Any]] = {
    "f1tenth": {"sensors": {"speed": {"sign": 1}, "heading": {"topic": "odom", **_BY_ODOMETRY}}},
    "mushr": {"max_speed_mps": 2, "sensors": {"heading": {"topic": "vesc/odom", **_BY_ODOMETRY}}},
}


def as_it_was_driven(source: Any, config_version: Any) -> Any:
    """Return a config's ``car.profile``, with the values that its name had in that version.

    What only adds to the car's safety, such as ``stack``, applies to an earlier config too.
    """
    if str(config_version) in _VERSIONS and isinstance(source, str) and source.lower() in VALUES:
        return {"base": source, **VALUES[source.lower()]}
    return source
