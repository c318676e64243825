"""The nearest shipped profile to what runs on ROS, and the topics in which the car differs."""

import re
from typing import Any

from rc_car_rl.car import topics
from rc_car_rl.core.config.profile import Profile, Stream
from rc_car_rl.core.config.profile_file import SHIPPED, shipped
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.setup.bench import NO, YES, Graph, Owner
from rc_car_rl.setup.progress import PROFILE, Progress
from rc_car_rl.suggest.suggestions import listed

_ODOMETRY, _IMU = "nav_msgs/msg/Odometry", "sensor_msgs/msg/Imu"
# Each type of command has the fields of its steering and its speed, and the steering's unit.
_COMMANDS = {
    "geometry_msgs/msg/Twist": ("angular.z", "linear.x", "rad/s"),
    "geometry_msgs/msg/TwistStamped": ("twist.angular.z", "twist.linear.x", "rad/s"),
    "ackermann_msgs/msg/AckermannDrive": ("steering_angle", "speed", "rad"),
    "ackermann_msgs/msg/AckermannDriveStamped": ("drive.steering_angle", "drive.speed", "rad"),
}
_SENSORS: dict[str, tuple[str, dict[str, Any]]] = {
    "speed": (_ODOMETRY, {"field": "twist.twist.linear.x", "unit": "m/s"}),
    "heading": (_ODOMETRY, {"field": "pose.pose.orientation", "unit": None}),
    "acceleration": (_IMU, {"field": "linear_acceleration", "unit": "m/s2"}),
    "scan": (topics.SCAN, {"front_m": 0.1, "rear_m": 0.1, "side_m": 0.1}),
}
_NO_PICTURE = re.compile("depth|infra|disparity|/plan/", re.IGNORECASE)
_NO_CAR = (
    "no car is listening for commands. Start its drivers, in this ROS_DOMAIN_ID. If it takes "
    "commands of a kind of its own, record a drive by hand, run `rc-car-rl profile suggest`, and "
    "give that profile to setup with --set car.profile=FILE"
)


def choose_profile(graph: Graph, progress: Progress, owner: Owner) -> None:
    """Choose by the topics on which a car listens, and else by their types."""
    scores = {
        (name, namespace): _score(shipped(name), namespace, graph)
        for name in SHIPPED
        for namespace in _namespaces(shipped(name), graph)
    }
    if scores:
        # Two cars in two namespaces are the owner's to choose between, whatever their scores.
        has_several = len({namespace for _, namespace in scores}) > 1
        best = {
            f"{name}@{namespace}" if has_several else name: (name, namespace)
            for (name, namespace), score in scores.items()
            if has_several or score == max(scores.values())
        }
        name, namespace = best[_choose(owner, "car", "Which car is this?", list(best))]
        progress.add(f"{PROFILE}base", name, "the car listens on this profile's topics")
        if namespace != shipped(name).namespace:
            progress.add(f"{PROFILE}namespace", namespace, "what its topics start with")
    elif typed := {name: kind for name, kind in graph.heard.items() if kind in _COMMANDS}:
        _add_commands(typed, graph, progress, owner)
    else:
        boards = [name for name in SHIPPED if shipped(name).pwm]
        question = "No driver is listening. Has the car a PCA9685, which rc_car_rl can drive?"
        if (name := owner.ask("car", question, [*boards, NO])) == NO:
            raise RcCarError(_NO_CAR)
        progress.add(f"{PROFILE}base", name, "as you said")


def find_sensors(graph: Graph, progress: Progress, owner: Owner) -> None:
    """Find each sensor that is not where the profile has it, or remove it."""
    config = progress.config()
    namespace, profile = config.car.namespace, config.car.profile

    def is_there(stream: Stream | None) -> bool:
        name = topics.full_name(namespace, stream.topic) if stream else ""
        return bool(stream and graph.spoken.get(name) == stream.type)

    # A sensor beside the car's other topics is more likely to be this car's.
    spoken = sorted(graph.spoken, key=lambda name: (not _is_in(name, namespace), len(name), name))
    changes: dict[str, dict[str, Any] | None] = {}
    strangers: dict[str, bool] = {}

    def is_this_cars(name: str) -> bool:
        if not (_is_in(name, namespace) or name in strangers):
            strangers[name] = owner.ask("own", f"Is {name} this car's own?", (YES, NO)) == YES
        return strangers.get(name, True)

    for role, stream in profile.sensors:
        if f"{PROFILE}sensors.{role}" in progress.given:
            continue
        if role == "camera":
            camera = _camera(graph, stream if is_there(stream) else None, namespace, owner)
            if camera and (is_there(stream) or is_this_cars(camera)):
                changes[role] = {"topic": camera, "type": graph.spoken[camera]}
            elif stream and not is_there(stream):
                changes[role] = None
        elif not (is_there(stream) or (role == "mode" and profile.pwm)):  # pwm_car will say it
            kind, keys = _SENSORS.get(role, ("", {}))
            name = next((name for name in spoken if graph.spoken[name] == kind), None)
            # A VESC's heading only follows the steering command.
            if name and not (role == "heading" and profile.stack) and is_this_cars(name):
                is_alike = stream and stream.type == kind
                changes[role] = {"topic": name, "type": kind, **({} if is_alike else keys)}
            elif stream:
                changes[role] = None
    _apply(changes, profile, progress)
    if not all(map(is_there, profile.record)):
        kept = [
            stream.model_dump(exclude_defaults=True)
            for stream in profile.record
            if is_there(stream)
        ]
        progress.add(f"{PROFILE}record", kept, "nobody publishes the others")


def _apply(changes: dict[str, dict[str, Any] | None], profile: Profile, progress: Progress) -> None:
    has = {role for role, stream in profile.sensors if changes.get(role, stream)}
    if not ("camera" in has or {"scan", "speed"} <= has):
        raise RcCarError(
            "the car needs a camera, or a lidar and odometry, and nobody publishes those. Start "
            "their drivers, and run setup again"
        )
    mode = profile.sensors.mode
    if mode and mode.radio is not None and not {"steer", "motor"} <= has:
        changes["mode"] = None
    for role, keys in changes.items():
        if keys is None:
            progress.add(f"{PROFILE}sensors.{role}", None, "nobody publishes it")
        for key, value in (keys or {}).items():
            why = "it has this type" if key == "topic" else ""
            progress.add(f"{PROFILE}sensors.{role}.{key}", value, why)


def _namespaces(profile: Profile, graph: Graph) -> list[str]:
    """Return each namespace in which somebody listens to both of the profile's commands."""
    commands = profile.commands.drive, profile.commands.steer
    end = f"/{commands[0].topic}"
    return [
        namespace
        for namespace in sorted(n.removesuffix(end) or "/" for n in graph.heard if n.endswith(end))
        if all(graph.heard.get(topics.full_name(namespace, c.topic)) == c.type for c in commands)
    ]


def _score(profile: Profile, namespace: str, graph: Graph) -> int:
    streams = profile.streams().values()
    named = {(topics.full_name(namespace, stream.topic), stream.type) for stream in streams}
    return len(named & {*graph.spoken.items(), *graph.heard.items()})


def _add_commands(typed: dict[str, str], graph: Graph, progress: Progress, owner: Owner) -> None:
    # A mux's output, and its input for a gamepad, have a publisher already.
    free = sorted(name for name in typed if name not in graph.spoken) or sorted(typed)
    name = _choose(
        owner, "commands", "On which topic does the car take a program's commands?", free
    )
    steer, drive, unit = _COMMANDS[typed[name]]
    progress.add(f"{PROFILE}base", "cmd_vel", "no profile has this car's topics")
    for role, field, its_unit in (("steer", steer, unit), ("drive", drive, "m/s")):
        keys = {"topic": name, "type": typed[name], "field": field, "unit": its_unit}
        for key, value in keys.items():
            why = "the car listens to it" if key == "topic" else ""
            progress.add(f"{PROFILE}commands.{role}.{key}", value, why)
    if len(typed) > 1:
        others = listed(sorted(typed.keys() - {name}))
        progress.found.unknown[f"{PROFILE}teleop"] = (
            f"The car also listens to {others}. If a mux prefers one of those, it can drive the "
            "car past the gate; name it here."
        )


def _camera(graph: Graph, usual: Stream | None, namespace: str, owner: Owner) -> str:
    """Return a camera's topic, or nothing where there is none or the ``usual`` one is best."""
    pictures = {
        name
        for name, kind in graph.spoken.items()
        if kind in (topics.IMAGE, topics.COMPRESSED_IMAGE) and not _NO_PICTURE.search(name)
    }
    # Raw frames are large, and get lost more easily.
    if usual:
        compressed = f"{topics.full_name(namespace, usual.topic)}/compressed"
        return compressed if compressed in pictures else ""
    cameras = sorted(name for name in pictures if f"{name}/compressed" not in pictures)
    return _choose(owner, "camera", "Which camera looks ahead?", cameras) if cameras else ""


def _is_in(name: str, namespace: str) -> bool:
    return name.startswith(f"{namespace.rstrip('/')}/")


def _choose(owner: Owner, key: str, question: str, choices: list[str]) -> str:
    return choices[0] if len(choices) == 1 else owner.ask(key, question, choices)
