"""The lidar that a simulated car has where ``observation.inputs`` asks for a scan."""

from rc_car_rl.car import topics
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.config.profile import Lidar, Profile
from rc_car_rl.core.config.sections import Config


def centred_lidar(length_m: float, width_m: float) -> Lidar:
    half_m = length_m / 2
    return Lidar(topic="scan", type=topics.SCAN, front_m=half_m, rear_m=half_m, side_m=width_m / 2)


def fitted_for(profile: Profile, observation: ObservationConfig, lidar: Lidar) -> Profile:
    """Return the profile with that lidar if a scan is observed, and with no camera to spare."""
    if not observation.has_scan:
        return profile
    is_needed = observation.has_camera or not profile.sensors.speed
    changes = {"scan": lidar, "camera": profile.sensors.camera if is_needed else None}
    return profile.model_copy(update={"sensors": profile.sensors.model_copy(update=changes)})


def for_the_mock(config: Config) -> Config:
    """Return the config with a profile that gives its inputs, or raise ConfigError."""
    car = config.car
    lidar = car.profile.sensors.scan or centred_lidar(car.length_m, car.width_m)
    profile = fitted_for(car.profile, config.observation, lidar)
    config.observation.require_sensors(profile)
    if profile == car.profile:
        return config
    return config.model_copy(update={"car": car.model_copy(update={"profile": profile})})
