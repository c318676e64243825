"""Which of a bag's topics play which part of a profile, in whatever namespace."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from rc_car_rl.bags.files.storage import Topic
from rc_car_rl.bags.names import split_name
from rc_car_rl.car import topics
from rc_car_rl.car.frames import decode_frame
from rc_car_rl.core.config.profile import FLAGS, Channel, Profile, Stream
from rc_car_rl.core.config.profile_file import SHIPPED, shipped
from rc_car_rl.core.config.sections import ObservationConfig
from rc_car_rl.core.errors import BagError
from rc_car_rl.importing.bag import ROS_ENCODINGS, Bag, FrameTrack, SmallTrack, Track
from rc_car_rl.importing.clocks import is_clock
from rc_car_rl.importing.drive import ReadOptions
from rc_car_rl.importing.video import RECORD_PICTURES, is_video, unread_cameras

_STEERING = ("sensors.steer", "executed.steer", "commands.steer", "teleop.steer")
_MISSED = tuple(f"sensors.{name}" for name in ("speed", "acceleration", "scan", *FLAGS))
_UNUSED = ("record.", "sensors.battery", "sensors.camera", "commands.speed_loop_off")
# The field in which each stamped type holds its plain twin.
_STAMPED = {"geometry_msgs/msg/Twist": "twist", "ackermann_msgs/msg/AckermannDrive": "drive"}
_NUMBER = re.compile(r"std_msgs/msg/(Bool|Float(32|64)|U?Int(8|16|32|64))")
_TOPICS_NAMED, _FRAMES_TRIED = 12, 5
_OTHER_PROFILE = "give --profile, which `rc-car-rl profile suggest` can write"
_NAME_IT = "name the bag that has {} in the same command; their log times must overlap"


@dataclass
class Binding:
    """One car. ``parts`` is by the profile's keys, with each stream as this bag spells it."""

    profile: Profile
    namespace: str
    parts: dict[str, tuple[Stream, SmallTrack]] = field(default_factory=dict)
    camera: FrameTrack | None = None
    notes: list[str] = field(default_factory=list)


def profiles_for(reading: ReadOptions) -> list[Profile]:
    """The first that fits a bag is taken. Of the rest, the one that fits best."""
    if reading.profile:
        return [reading.profile]
    own = reading.config.car.profile
    return [own, *(shipped(name) for name in SHIPPED if shipped(name) != own)]


def may_be_needed(topic: Topic, profiles: Iterable[Profile]) -> bool:
    if is_clock(topic) or is_video(topic):  # a video is kept for the name of its codec
        return True
    streams = (stream for profile in profiles for stream in _streams(profile).values())
    return any(_rooted(topic.name).endswith(_rooted(stream.topic)) for stream in streams)


def bind(bag: Bag, profiles: Sequence[Profile]) -> list[Binding]:
    """Each car that has a camera and steering. Raises BagError, with the cause, where none has."""
    heard = [track for track in bag.tracks if track.count]
    if not heard:
        raise BagError(f"it holds no messages{f': {bag.damage}' * bool(bag.damage)}")
    if all(track.topic.encoding not in ROS_ENCODINGS for track in heard):
        raise BagError(
            f"its messages are encoded as {heard[0].topic.encoding or 'nothing known'}, and only "
            f"ROS messages can be read; {_holdings(heard)}. To use it, record ROS messages, as "
            "`ros2 bag record` does"
        )
    fits = [_cars(heard, profile) for profile in profiles]
    steered = [[car for car in cars if car.parts.keys() & set(_STEERING)] for cars in fits]
    cars = steered[0] or max(steered, key=lambda cars: sum(len(car.parts) for car in cars))
    tried = {track: _fault_of(track) for track in heard if isinstance(track, FrameTrack)}
    cameras = [track for track, fault in tried.items() if not fault]
    faults = unread_cameras(heard) | {track: fault for track, fault in tried.items() if fault}
    for car in cars:
        _choose_camera(car, cameras, cars, faults)
        _note_what_is_unused(car, heard, cars)
        if car.profile != profiles[0]:
            name = next(name for name in SHIPPED if shipped(name) == car.profile)
            car.notes.append(f"read with the {name} profile")
    if usable := [car for car in cars if car.camera]:
        return usable
    causes = []
    said = f" ({_said(faults)})" if faults else ""
    if not cameras:
        causes.append(f"no camera topic that can be read{said}" if faults else "no camera topic")
    elif cars:
        wanted = topics.full_name(cars[0].namespace, cars[0].profile.sensors.camera.topic)
        causes.append(f"no camera topic {wanted}{said}")
    if not cars:
        wanted = profiles[0].commands.steer.topic
        misfits = [note for fit in fits for car in fit for note in car.notes]
        causes.append(f"no steering topic ({misfits[0] if misfits else f'such as {wanted}'})")
    if cameras:
        fix = _OTHER_PROFILE if cars else f"{_OTHER_PROFILE}, or {_NAME_IT.format('the steering')}"
    else:
        fix = RECORD_PICTURES if faults else f"record the camera too, or {_NAME_IT.format('it')}"
    raise BagError(f"{', and '.join(causes)}; {_holdings(heard)}. To use it, {fix}")


def _streams(profile: Profile) -> dict[str, Stream]:
    streams = {k: stream for k, stream in profile.streams().items() if not k.startswith(_UNUSED)}
    commands = profile.commands
    if profile.executed_topic and commands.steer.topic == commands.drive.topic:
        moved = {"topic": profile.executed_topic}
        streams["executed.steer"] = commands.steer.model_copy(update=moved)
        streams["executed.drive"] = commands.drive.model_copy(update=moved)
    if commands.speed_loop_off:
        streams["loop.drive"] = Channel(topic=topics.LOOP_SPEED, type=topics.FLOAT, unit="m/s")
    return streams


def _cars(heard: list[Track], profile: Profile) -> list[Binding]:
    streams = _streams(profile)
    tracks = {_rooted(t.topic.name): t for t in heard if isinstance(t, SmallTrack)}
    namespaces: dict[str, bool] = {}
    by_hand: dict[str, bool] = {}  # a joystick's topic alone makes a car only where none is found
    for name in sorted(tracks):
        # The longest, or /rccar/cmd/steer would pass for the steer of a car named /rccar/cmd.
        ends = [_rooted(s.topic) for s in streams.values() if name.endswith(_rooted(s.topic))]
        longest = max(ends, key=len, default="")
        keys = {key for key, stream in streams.items() if _rooted(stream.topic) == longest}
        if keys & {*_STEERING, "sensors.speed"}:
            found = by_hand if "teleop.steer" in keys else namespaces
            is_full = all(streams[key].topic.startswith("/") for key in keys)
            found[name.removesuffix(longest) or "/"] = is_full
    namespaces = namespaces or by_hand
    # A topic that the profile spells in full says nothing of the others' namespace.
    relative = [name for name, is_full in namespaces.items() if not is_full]
    cars = [Binding(profile, namespace) for namespace in relative or namespaces]
    for car in cars:
        for key, stream in streams.items():
            names = _names(car, stream.topic)
            if track := next((tracks[name] for name in names if name in tracks), None):
                if fitted := _fitted(stream, track.topic.type):
                    car.parts[key] = fitted, track
                elif (note := _misfit(stream, track)) not in car.notes:
                    car.notes.append(note)
    return cars


def _names(car: Binding, topic: str) -> list[str]:
    names = [topics.full_name(car.namespace, topic.lstrip("/"))]
    root, namespace = split_name(car.namespace)
    if topic.startswith("/"):
        return [root + topic, *names]
    if namespace == "/":  # or is only known from topics that are spelt in full
        names.append(root + topics.full_name(car.profile.namespace, topic))
    return names


def _fitted(stream: Stream, type_name: str) -> Stream | None:
    """For a type that says the same as the profile's: its stamped twin, or another number."""
    if type_name == stream.type:
        return stream
    if not isinstance(stream, Channel):
        return None
    path = stream.field
    if type_name == f"{stream.type}Stamped" and stream.type in _STAMPED:
        path = f"{_STAMPED[stream.type]}.{path}"
    elif stream.type == f"{type_name}Stamped" and type_name in _STAMPED:
        path = path.removeprefix(f"{_STAMPED[type_name]}.")
    elif not (_NUMBER.fullmatch(type_name) and _NUMBER.fullmatch(stream.type)):
        return None
    return stream.model_copy(update={"type": type_name, "field": path})


def _misfit(stream: Stream, track: Track) -> str:
    return f"{track.topic.name} is a {track.topic.type}, not the profile's {stream.type}"


def _choose_camera(
    car: Binding, cameras: list[FrameTrack], cars: list[Binding], faults: dict[Track, str]
) -> None:
    names = _names(car, car.profile.sensors.camera.topic)
    exact = [track for track in cameras if _rooted(track.topic.name) in names]
    twins = [track for track in cameras if _lens(track.topic.name) in map(_lens, names)]
    if exact or twins:
        car.camera = (exact or twins)[0]
        return
    own = [track for track in cameras if _owner(track, cars) is car]
    if len({_lens(track.topic.name) for track in own}) == 1:
        car.camera = max(own, key=lambda track: (track.count, track.topic.type != topics.IMAGE))
        others = f" that can be read ({_said(faults)})" if faults else ""
        car.notes.append(f"took {car.camera.topic.name}, its only camera{others}")


def _said(faults: dict[Track, str]) -> str:
    return "; ".join([f"{track.topic.name}: {fault}" for track, fault in faults.items()][:3])


def _owner(track: Track, cars: list[Binding]) -> Binding | None:
    """The only car, or the one whose namespace is nearest to the topic."""
    name = _rooted(track.topic.name)
    over = [
        car for car in cars if len(cars) == 1 or name.startswith(f"{car.namespace.rstrip('/')}/")
    ]
    return max(over, key=lambda car: len(car.namespace), default=None)


def _note_what_is_unused(car: Binding, heard: list[Track], cars: list[Binding]) -> None:
    """Topics that look like a sensor that the car lacks. Their units and signs are unknown."""
    streams = car.profile.streams()
    lacking = [streams[key] for key in _MISSED if key in streams and key not in car.parts]
    types = {stream.type for stream in lacking if not _NUMBER.fullmatch(stream.type)}
    ends = tuple(_rooted(stream.topic) for stream in lacking)
    named = {name for stream in streams.values() for name in _names(car, stream.topic)}
    names = [
        track.topic.name
        for track in heard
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
    """Empty where one of a few frames from all over the bag is a picture."""
    fault, last = "", camera.count - 1
    tried = dict.fromkeys(last * n // (_FRAMES_TRIED - 1) for n in range(_FRAMES_TRIED))
    for frame in camera.frames(tried):
        try:
            if isinstance(frame, ValueError):
                raise frame
            decode_frame(frame, ObservationConfig())
            return ""
        except ValueError as error:
            fault = str(error)
    return fault


def _holdings(heard: list[Track]) -> str:
    ranked = sorted(heard, key=lambda track: (not isinstance(track, FrameTrack), -track.count))
    names = [track.topic.name for track in ranked]
    more = f" and {len(names) - _TOPICS_NAMED} more" * (len(names) > _TOPICS_NAMED)
    return f"this bag has {', '.join(names[:_TOPICS_NAMED])}{more}"


def _lens(topic: str) -> str:
    return _rooted(topic).removesuffix("/compressed")


def _rooted(topic: str) -> str:
    return f"/{topic.lstrip('/')}"
