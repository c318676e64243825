import pytest

from rc_car_rl import load_config
from rc_car_rl.core.config.load import dump_config
from rc_car_rl.core.config.profile_file import shipped


@pytest.mark.parametrize(("name", "top_mps"), [("f1tenth", 5), ("mushr", 2)])
def test_a_stored_run_keeps_the_values_that_its_profiles_name_had(name, top_mps, tmp_path):
    file = tmp_path / "config.yaml"
    file.write_text(f"{{version: 3, car: {{profile: {name}}}, action: {{max_speed_mps: 1.2}}}}")
    profile = (config := load_config(file)).car.profile
    assert (profile.sensors.speed.sign, profile.max_speed_mps) == (1, top_mps)
    assert profile.sensors.heading.topic == profile.sensors.speed.topic
    assert profile.stock_teleop
    file.write_bytes(dump_config(config))
    assert load_config(file) == config
    file.write_text(f"car: {{profile: {name}}}")
    assert load_config(file).car.profile == shipped(name) != profile
