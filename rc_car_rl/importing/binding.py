"""Which of a bag's topics play which part of a profile, in whatever namespace."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from rc_car_rl.bags.files.storage import Topic
from rc_car_rl.bags.names import split_name
from rc_car_rl.car import topics
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.config.profile import FLAGS, Channel, Profile, Stream
from rc_car_rl.core.config.profile_file import SHIPPED, shipped
from rc_car_rl.core.errors import BagError
from rc_car_rl.importing.bag import ROS_ENCODINGS, Bag, FrameTrack, SmallTrack, TopicTrack
from rc_car_rl.importing.clocks import is_clock
from rc_car_rl.importing.drive import ReadOptions, picture_of
from rc_car_rl.importing.scans import ScanTrack
from rc_car_rl.importing.video import RECORD_PICTURES, is_video, unread_cameras

_STEERING_KEYS = ("sensors.steer", "executed.steer", "commands.steer", "teleop.steer")
_SENSOR_KEYS = tuple(f"sensors.{name}" for name in ("speed", "acceleration", "scan", *FLAGS))
_UNUSED_KEYS = ("record.", "sensors.battery", "sensors.camera", "commands.speed_loop_off")
# The field in which each stamped type holds its plain twin.
_STAMPED = {"geometry_msgs/msg/Twist": "twist", "ackermann_msgs/msg/AckermannDrive": "drive"}
_NUMBER_TYPE = re.compile(r"std_msgs/msg/(Bool|Float(32|64)|U?Int(8|16|32|64))")
_TOPICS_NAMED = 12
_FRAMES_TRIED = 5
_OTHER_PROFILE = "give --profile, which `rc-car-rl profile suggest` can write"
_NAME_IT = "name the bag that has {} in the same command; their log times must overlap"


@dataclass
class Binding:
    """One car in a bag. ``parts`` has each stream as the bag spells it, by its profile key."""

    profile: Profile
    namespace: str
    parts: dict[str, tuple[Stream, SmallTrack]] = field(default_factory=dict)
    camera: FrameTrack | None = None  # or its lidar, where the camera is no input
    notes: list[str] = field(default_factory=list)


def profiles_for(options: ReadOptions) -> list[Profile]:
    """Return the profiles to try. The first is taken if it fits, and else the best fit."""
    if options.profile:
        return [options.profile]
    own = options.config.car.profile
    return [own, *(shipped(name) for name in SHIPPED if shipped(name) != own)]


def may_be_needed(topic: Topic, profiles: Iterable[Profile]) -> bool:
    if is_clock(topic) or is_video(topic):  # A video is kept for the name of its codec.
        return True
    streams = (stream for profile in profiles for stream in _streams(profile).values())
    return any(_rooted(topic.name).endswith(_rooted(stream.topic)) for stream in streams)


def bind(bag: Bag, profiles: Sequence[Profile], observation: ObservationConfig) -> list[Binding]:
    """Return each car that has steering and a sensor to see by, or raise BagError with why not."""
    tracks = bag.nonempty_tracks()
    if all(track.topic.encoding not in ROS_ENCODINGS for track in tracks):
        raise BagError(
            f"its messages are encoded as {tracks[0].topic.encoding or 'nothing known'}, and only "
            f"ROS messages can be read; {_topic_list(tracks)}. To use it, record ROS messages, as "
            "`ros2 bag record` does"
        )
    fits = [_cars(tracks, profile) for profile in profiles]
    steered = [[car for car in cars if car.parts.keys() & set(_STEERING_KEYS)] for cars in fits]
    cars = steered[0]
    # The steering's name alone may fit by chance, as pwm/steer does the rccar's steer.
    if not any(key.endswith(("drive", "motor", "speed")) for car in cars for key in car.parts):
        cars = max(steered, key=lambda cars: sum(len(car.parts) for car in cars))
    tried = {track: _fault_of(track) for track in tracks if isinstance(track, FrameTrack)}
    cameras = [track for track, fault in tried.items() if not fault]
    faults = unread_cameras(tracks) | {track: fault for track, fault in tried.items() if fault}
    for car in cars:
        if observation.has_camera:
            _choose_camera(car, cameras, cars, faults)
        elif "sensors.scan" in car.parts:
            car.camera = ScanTrack(car.parts["sensors.scan"][1])
        _note_what_is_unused(car, tracks, cars)
        if car.profile != profiles[0]:
            name = next(name for name in SHIPPED if shipped(name) == car.profile)
            car.notes.append(f"read with the {name} profile")
    if usable := [car for car in cars if car.camera]:
        return usable
    causes = []
    why = f" ({_fault_list(faults)})" if faults else ""
    if not observation.has_camera:
        lacks = "lidar" if cars else "steering"
        raise BagError(
            f"no {lacks} topic that its profile names, and observation.inputs is [scan]; "
            f"{_topic_list(tracks)}. To use it, {_OTHER_PROFILE}"
        )
    if not cameras:
        causes.append(f"no camera topic that can be read{why}" if faults else "no camera topic")
    elif cars:
        camera = cars[0].profile.sensors.camera
        wanted = topics.full_name(cars[0].namespace, camera.topic) if camera else "in its profile"
        causes.append(f"no camera topic {wanted}{why}")
    if not cars:
        wanted = profiles[0].commands.steer.topic
        wrong_types = [note for fit in fits for car in fit for note in car.notes]
        causes.append(
            f"no steering topic ({wrong_types[0] if wrong_types else f'such as {wanted}'})"
        )
    if cameras:
        fix = _OTHER_PROFILE if cars else f"{_OTHER_PROFILE}, or {_NAME_IT.format('the steering')}"
    else:
        fix = RECORD_PICTURES if faults else f"record the camera too, or {_NAME_IT.format('it')}"
    if any("sensors.scan" in car.parts for car in cars):
        fix += "; or use its lidar alone, with --set observation.inputs=[scan]"
    raise BagError(f"{', and '.join(causes)}; {_topic_list(tracks)}. To use it, {fix}")


def _streams(profile: Profile) -> dict[str, Stream]:
    streams = {
        k: stream for k, stream in profile.streams().items() if not k.startswith(_UNUSED_KEYS)
    }
    commands = profile.commands
    if profile.executed_topic and commands.steer.topic == commands.drive.topic:
        moved = {"topic": profile.executed_topic}
        streams["executed.steer"] = commands.steer.model_copy(update=moved)
        streams["executed.drive"] = commands.drive.model_copy(update=moved)
    if commands.speed_loop_off:
        streams["loop.drive"] = Channel(topic=topics.LOOP_SPEED, type=topics.FLOAT, unit="m/s")
    return streams


def _cars(tracks: list[TopicTrack], profile: Profile) -> list[Binding]:
    streams = _streams(profile)
    by_name = {_rooted(t.topic.name): t for t in tracks if isinstance(t, SmallTrack)}
    namespaces: dict[str, bool] = {}
    teleop_only: dict[str, bool] = {}  # These count as cars only where no other is found.
    for name in sorted(by_name):
        # Take the longest, or /rccar/cmd/steer would pass for the steer of a car named /rccar/cmd.
        ends = [_rooted(s.topic) for s in streams.values() if name.endswith(_rooted(s.topic))]
        longest = max(ends, key=len, default="")
        keys = {key for key, stream in streams.items() if _rooted(stream.topic) == longest}
        if keys & {*_STEERING_KEYS, "sensors.speed"}:
            found = teleop_only if "teleop.steer" in keys else namespaces
            is_full = all(streams[key].topic.startswith("/") for key in keys)
            found[name.removesuffix(longest) or "/"] = is_full
    namespaces = namespaces or teleop_only
    # A topic that the profile spells in full says nothing of the others' namespace.
    relative = [name for name, is_full in namespaces.items() if not is_full]
    cars = [Binding(profile, namespace) for namespace in relative or namespaces]
    for car in cars:
        for key, stream in streams.items():
            names = _names(car, stream.topic)
            if track := next((by_name[name] for name in names if name in by_name), None):
                if fitted := _fitted(stream, track.topic.type):
                    car.parts[key] = fitted, track
                elif (note := _wrong_type(stream, track)) not in car.notes:
                    car.notes.append(note)
    return cars


def _names(car: Binding, topic: str) -> list[str]:
    names = [topics.full_name(car.namespace, topic.lstrip("/"))]
    root, namespace = split_name(car.namespace)
    if topic.startswith("/"):
        return [root + topic, *names]
    if namespace == "/":  # It may only be unknown, where all topics are spelt in full.
        names.append(root + topics.full_name(car.profile.namespace, topic))
    return names


def _fitted(stream: Stream, type_name: str) -> Stream | None:
    """Adapt a stream to its stamped twin or to another type of number. Else return None."""
    if type_name == stream.type:
        return stream
    if not isinstance(stream, Channel):
        return None
    path = stream.field
    if type_name == f"{stream.type}Stamped" and stream.type in _STAMPED:
        path = f"{_STAMPED[stream.type]}.{path}"
    elif stream.type == f"{type_name}Stamped" and type_name in _STAMPED:
        path = path.removeprefix(f"{_STAMPED[type_name]}.")
    elif not (_NUMBER_TYPE.fullmatch(type_name) and _NUMBER_TYPE.fullmatch(stream.type)):
        return None
    return stream.model_copy(update={"type": type_name, "field": path})


def _wrong_type(stream: Stream, track: TopicTrack) -> str:
    return f"{track.topic.name} is a {track.topic.type}, not the profile's {stream.type}"


def _choose_camera(
    car: Binding, cameras: list[FrameTrack], cars: list[Binding], faults: dict[TopicTrack, str]
) -> None:
    camera = car.profile.sensors.camera
    names = _names(car, camera.topic) if camera else []
    exact = [track for track in cameras if _rooted(track.topic.name) in names]
    twins = [track for track in cameras if camera_name(track.topic.name) in map(camera_name, names)]
    if exact or twins:
        car.camera = (exact or twins)[0]
        return
    own = [track for track in cameras if _owner(track, cars) is car]
    if len({camera_name(track.topic.name) for track in own}) == 1:
        car.camera = max(own, key=lambda track: (track.count, track.topic.type != topics.IMAGE))
        others = f" that can be read ({_fault_list(faults)})" if faults else ""
        car.notes.append(f"took {car.camera.topic.name}, its only camera{others}")


def _fault_list(faults: dict[TopicTrack, str]) -> str:
    return "; ".join([f"{track.topic.name}: {fault}" for track, fault in faults.items()][:3])


def _owner(track: TopicTrack, cars: list[Binding]) -> Binding | None:
    """Return the only car, or the one whose namespace is nearest to the topic."""
    name = _rooted(track.topic.name)
    over = [
        car for car in cars if len(cars) == 1 or name.startswith(f"{car.namespace.rstrip('/')}/")
    ]
    return max(over, key=lambda car: len(car.namespace), default=None)


def _note_what_is_unused(car: Binding, tracks: list[TopicTrack], cars: list[Binding]) -> None:
    """Note the topics that look like a sensor that the car lacks, but have no known unit."""
    streams = car.profile.streams()
    lacking = [streams[key] for key in _SENSOR_KEYS if key in streams and key not in car.parts]
    types = {stream.type for stream in lacking if not _NUMBER_TYPE.fullmatch(stream.type)}
    ends = tuple(_rooted(stream.topic) for stream in lacking)
    named = {name for stream in streams.values() for name in _names(car, stream.topic)}
    names = [
        track.topic.name
        for track in tracks
        if (track.topic.type in types or _rooted(track.topic.name).endswith(ends))
        and _rooted(track.topic.name) not in named
        and _owner(track, cars) is car
    ]
    if names:
        shown = ", ".join(sorted(names)[:_TOPICS_NAMED])
        car.notes.append(
            f"left out {shown}, which the profile doesn't name; to use that, {_OTHER_PROFILE}"
        )


def _fault_of(camera: FrameTrack) -> str:
    """Return why a few frames from all over the bag are no pictures, or "" if one is."""
    fault = ""
    last = camera.count - 1
    tried = dict.fromkeys(last * n // (_FRAMES_TRIED - 1) for n in range(_FRAMES_TRIED))
    for frame in camera.frames(tried):
        try:
            picture_of(frame, ObservationConfig())
            return ""
        except ValueError as error:
            fault = str(error)
    return fault


def _topic_list(tracks: list[TopicTrack]) -> str:
    ranked = sorted(tracks, key=lambda track: (not isinstance(track, FrameTrack), -track.count))
    names = [track.topic.name for track in ranked]
    more = f" and {len(names) - _TOPICS_NAMED} more" if len(names) > _TOPICS_NAMED else ""
    return f"this bag has {', '.join(names[:_TOPICS_NAMED])}{more}"


def camera_name(topic: str) -> str:
    return _rooted(topic).removesuffix("/compressed")


def _rooted(topic: str) -> str:
    return f"/{topic.lstrip('/')}"
