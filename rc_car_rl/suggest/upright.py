"""Whether the picture's left is the car's. It is not where a camera is upside down, or mirrors."""

from dataclasses import replace

import numpy as np

from rc_car_rl.importing.drive import Values
from rc_car_rl.suggest.flow import Flow
from rc_car_rl.suggest.gridded_bag import GriddedBag
from rc_car_rl.suggest.motion import PICTURE_LAGS_S, RELATED_R
from rc_car_rl.suggest.series import match, smooth
from rc_car_rl.suggest.signals import Signal
from rc_car_rl.suggest.suggestions import Suggestions

_STEERING_LAGS_S = (-0.1, 0.7)
_LOOK = "Look at a picture from the camera."
_DOUBT_IF_TURNED = (
    f"The camera seems to be upside down, or to mirror. {_LOOK} If it is upright and does not "
    "mirror, turn the signs of the steering and the heading, and the lidar's upside_down."
)
_DOUBT_IF_KEPT = (
    f"It holds only if the camera is not upside down, and does not mirror. {_LOOK} If it is, or "
    "does, turn the signs of the steering and the heading, and the lidar's upside_down."
)


def upright_flow(bag: GriddedBag, flow: Flow, found: Suggestions) -> Flow:
    """Return the flow as an upright camera would see it, by the topics whose left ROS defines.

    A gyro decides, since gravity shows how it is mounted. Odometry may be worked out from the
    steering, so the two together can share one wrong sign. Then the floor's place counts too.
    """
    rates = bag.signals("turn")
    gyros = [signal for signal in rates if _is_upright_gyro(signal, bag)]
    odometry = [signal for signal in rates if signal.field.startswith("twist")]
    gyro = _best_follower({signal: signal.interpolated for signal in gyros}, flow)
    rate = gyro or _best_follower({signal: signal.interpolated for signal in odometry}, flow)
    sensor = rate or _best_follower(
        {signal: signal.angle_rate() for signal in bag.signals("yaw")}, flow
    )
    forward = replace(flow, seen=flow.seen & (flow.outward > 0))
    steering = _best_follower({s: s.held for s in bag.signals("steer")}, forward, _STEERING_LAGS_S)
    ways = {follower[0] for follower in (sensor, steering) if follower}
    if gyro:
        is_turned = gyro[0] < 0
    elif flow.floor < 0:
        is_turned = ways != {1}
    else:  # A heading alone is often a compass's, which rises to the right.
        is_turned = ways == {-1} and bool(rate or (sensor and not flow.floor))
    if is_turned:
        against = sensor and sensor[0] < 0
        why = f"it pans against {sensor[1]}" if sensor and against else "the floor is at the top"
        found.unknown["sensors.camera"] = (
            f"It seems to be upside down, or to mirror: {why}. The signs here allow for that. A "
            "policy that learns on this car can drive by it, but one that learned from upright "
            "pictures can't."
        )
        return replace(flow, pan=-flow.pan, pan_doubt=_DOUBT_IF_TURNED)
    best = sensor or steering
    is_sure = gyro or (flow.floor >= 0 and not (best and best[0] < 0))
    return flow if is_sure else replace(flow, pan_doubt=_DOUBT_IF_KEPT)


def _best_follower(
    turns: dict[Signal, Values], flow: Flow, lags_s: tuple[float, float] = PICTURE_LAGS_S
) -> tuple[int, Signal] | None:
    """Return the sign and the signal that follow the pan best, or None where none is clear."""
    fits = {
        s: match(smooth(turn), flow.pan, flow.seen & s.fresh, lags_s) for s, turn in turns.items()
    }
    clear = [signal for signal, fit in fits.items() if fit.r >= RELATED_R and fit.sign_is_clear]
    best = max(clear, key=lambda signal: fits[signal].r, default=None)
    return (fits[best].sign, best) if best else None


def _is_upright_gyro(gyro: Signal, bag: GriddedBag) -> bool:
    """Return whether its axis is the one on which the same IMU reads +1 g."""
    vectors = (signal for signal in bag.signals("vector") if signal.topic == gyro.topic)
    usuals = [np.median(signal.raw, axis=0) for signal in vectors]
    axis = "xyz".index(gyro.field[-1])
    return any(usual[axis] > 0.8 * np.linalg.norm(usual) for usual in usuals)
