"""Which camera looks where the car goes."""

from rc_car_rl.bags.names import live_name
from rc_car_rl.car import topics
from rc_car_rl.core.progress import OnProgress
from rc_car_rl.importing.video import RECORD_PICTURES
from rc_car_rl.suggest.flow import Flow, measure_flow, no_flow
from rc_car_rl.suggest.gridded_bag import GriddedBag
from rc_car_rl.suggest.suggestions import Suggestions, listed

_MOSTLY_OUTWARD = 0.15


def find_camera(bag: GriddedBag, wanted: str, found: Suggestions, on_progress: OnProgress) -> Flow:
    """Choose the camera, which is ``wanted`` where the bag has that, and return its flow."""
    flows = {}
    faults = bag.camera_faults
    for track, at in bag.cameras.items():
        try:
            flows[track] = measure_flow(track, at, bag.grid_s, on_progress)
        except ValueError as error:
            faults.append(f"{track.topic.name}: {error}")
    if not flows:
        found.unknown["sensors.camera"] = (
            f"No topic has pictures that can be read ({listed(faults, 3)}). To use this car, "
            f"{RECORD_PICTURES}."
            if faults
            else "No topic has pictures. Record the camera too, or set this to null to use a lidar."
        )
        return no_flow(bag.grid_s)
    ahead = [
        t for t, f in flows.items() if f.outward.sum() > _MOSTLY_OUTWARD * abs(f.outward).sum()
    ]
    named = [track for track in flows if live_name(track.topic.name) == wanted]
    best = max(
        flows,
        key=lambda t: (t in named, t in ahead, t.topic.type != topics.IMAGE, t.count),
    )
    camera_name = best.topic.name.removesuffix("/compressed")
    rivals = [t.topic.name for t in ahead or flows if not t.topic.name.startswith(camera_name)]
    doubt = ""
    if rivals and best not in named:
        doubt = (
            f"{listed(rivals)} would do as well. To take another, add "
            "--set car.profile.sensors.camera.topic=TOPIC."
        )
    why = "its pictures flow outward, as ahead of a car" if best in ahead else "it has pictures"
    found.add_topic("sensors.camera", best.topic, None, why, doubt)
    return flows[best]
