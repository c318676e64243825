from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from folders import CONFIGS, SAMPLES, TROUBLES
from rc_car_rl import RcCarError, load_config
from rc_car_rl.core.config.load import dump_config
from rc_car_rl.core.config.profile_file import load_profile, profile_keys
from rc_car_rl.core.config.sections import CONFIG_VERSION, Config
from rc_car_rl.run.directory import RunDir


def load_text(tmp_path, text, encoding="utf-8"):
    file = tmp_path / "config.yaml"
    file.write_bytes(text.encode(encoding))
    return load_config(file)


def test_the_default_file_lists_every_key_with_its_default():
    listed = yaml.safe_load((CONFIGS / "default.yaml").read_text())
    assert listed == yaml.safe_load(dump_config(Config()))
    assert load_config(CONFIGS / "default.yaml") == load_config() == Config()


def test_the_first_drive_config_is_slower_and_waits_for_the_operator():
    config = load_config(CONFIGS / "first_drive.yaml")
    assert config.gate.max_speed_mps < Config().action.max_speed_mps
    assert config.reset.wait_for_operator


def test_overrides_win_over_the_file_and_leave_its_other_keys(tmp_path):
    (file := tmp_path / "c.yaml").write_text("gate:\n  max_motor: 0.2\n  speed_kp: 0.3\n")
    config = load_config(file, ["gate.max_motor=0.1", "sampler.epsilon=[[0, 1], [5, 0]]"])
    assert (config.gate.max_motor, config.gate.speed_kp) == (0.1, 0.3)
    assert config.sampler.epsilon == ((0, 1), (5, 0))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("gate.max_motr=1", "gate.max_motr .*nearest valid key is gate.max_motor"),
        ("batch_size=4", "nearest valid key is trainer.batch_size"),
        ("Seed=4", "nearest valid key is seed"),
        ("gate.max_motor=1.5", "gate.max_motor: .*less than or equal to 1"),
        ("gate.max_motor=0,3", "gate.max_motor: .*'0,3'"),
        ("gate.max_motor=true", "gate.max_motor: .*number"),
        ("gate.timeout_s=nan", "gate.timeout_s: .*finite"),
        ("minutes=1:30", "minutes: .*'1:30'"),
        ("gate=3", "gate: expected keys"),
        ("seed.x=3", "seed: .*integer"),
        ("gate.timeout_s=0.2", "gate.timeout_s must be above step_s"),
        ("action.max_speed_mps=3", "above gate.max_speed_mps"),
        ("sampler.epsilon=[[5, 1], [5, 0]]", "sampler.epsilon: .*steps rise"),
        ("version=6", "version"),
        ("seed", "not key=value"),
    ],
)
def test_a_mistake_is_refused_with_its_path(override, message):
    with pytest.raises(RcCarError, match=message):
        load_config(None, [override])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_an_editor_saved_it(tmp_path, encoding):
    text = "---\r\n\r\nseed: 010\r\ngate:\r\ntrainer:\r\n    learning_rate: 1e-4 # café\r\n"
    config = load_text(tmp_path, text, encoding)
    assert (config.seed, config.trainer.learning_rate) == (10, 0.0001)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gate:\n  max_motor: 0.1\ngate:\n  speed_kp: 1\n", "line 3.*gate is set twice"),
        ("gate:\n\tmax_motor: 0.1\n", r"line 2.*'\\tmax_motor: 0.1'"),
        ("\n", "empty"),
        ("just words", "key: value"),
        ("seed: " + "[" * 5000, "nest"),
        ("#" * 70_000, "limit"),
        ("seed: !!python/object/apply:os.getpid []", "seed"),
    ],
    ids=lambda value: value[:20],
)
def test_an_ambiguous_or_oversized_file_is_refused(tmp_path, text, message):
    with pytest.raises(RcCarError, match=message):
        load_text(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# a\xa0car\nseed:\xa012\nstep_s: 0.2\n", "line 2 has the no-break space .* column 6"),
        ("gate:\r\n\u2003\u2003max_motor: 0.1\r\n", "line 2 has the em space"),
        ("sim:\n  map: a.yaml\xa0# mine\n", "line 2 has the no-break space"),
        ("sim:\n  map: a.yaml\n  \u3000\n", "line 3 has the ideographic space"),
        ("sim: {map: \u200ba.yaml}", "line 1 has the zero width space"),
        ("seed: 1\n\ufeffstep_s: 0.2", "line 2 has the zero width no-break space"),
        ("seed: 250\u202f000", "line 1 has the narrow no-break space"),
    ],
    ids=range(7),
)
def test_an_odd_space_is_named_with_its_line(tmp_path, text, message, encoding):
    with pytest.raises(RcCarError, match=message):
        load_text(tmp_path, text, encoding)


@pytest.mark.skipif(not TROUBLES.is_dir(), reason="needs the troubles")
def test_a_pasted_config_loads_once_the_space_that_is_named_is_replaced(tmp_path):
    file = TROUBLES / "yaml-nbsp-wrong-line" / "config.yaml"
    with pytest.raises(RcCarError, match="line 2 has the no-break space"):
        load_config(file)
    assert load_text(tmp_path, file.read_text().replace("\xa0", " ")).seed == 12


def test_an_odd_space_is_kept_in_quotes_and_within_a_name_and_harmless_in_a_comment(tmp_path):
    for value, name in {'"\xa0#a"': "\xa0#a", "'a\u200b'": "a\u200b", "9\u202fAM": None}.items():
        config = load_text(tmp_path, f"sim:  #\xa0mine\n  map: {value}\n")
        assert config.sim.map == str(tmp_path / (name or value))


def test_a_byte_that_is_no_text_is_named_with_its_line(tmp_path):
    with pytest.raises(RcCarError, match="line 2 is not UTF-8"):
        load_text(tmp_path, "gate:\n\xa0 max_motor: 0.1", "cp1252")


def test_a_config_that_would_not_load_is_never_kept(tmp_path):
    with pytest.raises(RcCarError, match="timeout_s must be above step_s"):
        RunDir(tmp_path / "run").adopt(Config().model_copy(update={"step_s": 0.5}), drives=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("text", ["", " \r\n\n", "\ufeff# to do\n", "\0" * 99], ids=range(4))
def test_a_runs_empty_config_gives_way_to_another_but_never_to_the_defaults(tmp_path, text):
    (run := RunDir(tmp_path)).config_file.write_text(text)
    with pytest.raises(RcCarError, match=r"is empty.*--config"):
        run.load_config(None, [])
    slow = run.config_for_reading(CONFIGS / "first_drive.yaml", [])
    run.adopt(slow, drives=False)
    assert run.load_config(None, []) == slow == load_config(CONFIGS / "first_drive.yaml")
    kept = [file.read_bytes() for file in tmp_path.glob("config.*.yaml")]
    assert kept == ([text.encode()] if text else [])


def test_a_choice_may_be_in_any_case():
    config = load_config(None, ["reward.mode=Collision", "trainer.device=CUDA:1"])
    assert (config.reward.mode, config.trainer.device) == ("collision", "cuda:1")


def test_a_map_path_starts_at_the_config_files_folder(tmp_path):
    assert load_text(tmp_path, "sim: {map: a.yaml}").sim.map == str(tmp_path / "a.yaml")
    assert load_config(None, ["sim.map=b #1: [x].yaml"]).sim.map == str(
        Path.cwd() / "b #1: [x].yaml"
    )


@pytest.mark.slow
@given(st.integers(0, 2**63 - 1), st.floats(1e-12, 1), st.booleans())
def test_a_saved_config_loads_unchanged(tmp_path, seed, rate, colour):
    overrides = [f"{seed=}", f"trainer.learning_rate={rate}", f"observation.{colour=}"]
    config = load_config(None, overrides)
    assert load_text(tmp_path, dump_config(config).decode()) == config


@given(st.text(alphabet="gate:sd -[]{},&*!?|>'\"\n01~", max_size=30))
def test_any_text_gives_a_config_or_our_own_error(tmp_path, text):
    try:
        assert isinstance(load_text(tmp_path, text), Config)
    except RcCarError as error:
        assert "config.yaml" in str(error)


@pytest.mark.parametrize("version", range(1, CONFIG_VERSION + 1))
def test_a_stored_config_of_each_version_opens_with_every_value_that_it_has(version, tmp_path):
    file = SAMPLES / f"config_format_{version}" / "config.yaml"
    stored, config = yaml.safe_load(file.read_text()), load_config(file)
    assert (stored.pop("version"), config.version) == (version, CONFIG_VERSION)
    assert load_text(tmp_path, dump_config(config).decode()) == config
    if isinstance(name := stored["car"]["profile"], str):
        stored["car"].pop("profile")
        assert config.car.profile == load_profile(
            profile_keys(name, Path(), is_earlier=version < 4)
        )
    kept = config.model_dump(mode="json")
    for name, section in stored.items():
        if isinstance(section, dict):
            given = {key: value for key, value in section.items() if value is not None}
            assert {key: kept[name][key] for key in given} == given
        else:
            assert kept[name] == section


def test_a_run_of_version_1_is_not_rewritten_for_its_version_alone(tmp_path):
    old = (SAMPLES / "config_format_1" / "config.yaml").read_bytes()
    (run := RunDir(tmp_path)).config_file.write_bytes(old)
    run.adopt(run.load_config(None, ["version=2"]), drives=True)
    assert [file.read_bytes() for file in tmp_path.glob("config*.yaml")] == [old]
    assert run.load_config(None, []).joystick.topics == ("joy", "teleop/joy")


@pytest.mark.parametrize("profile", ["mushr", "{base: mushr, namespace: /a}", "own.yaml"])
def test_an_earlier_config_keeps_the_values_that_its_profile_was_driven_with(profile, tmp_path):
    (tmp_path / "own.yaml").write_text("base: mushr\n")
    text = f"car: {{profile: {profile}}}\naction: {{min_speed_mps: 1.2, max_speed_mps: 1.2}}\n"
    assert load_text(tmp_path, f"version: 1\n{text}").car.profile.sensors.heading
    with pytest.raises(RcCarError, match="above the profile's max_speed_mps"):
        load_text(tmp_path, f"version: 4\n{text}")


def test_an_earlier_profile_file_keeps_the_values_of_its_base(tmp_path):
    (file := tmp_path / "own.yaml").write_text("version: 1\nbase: f1tenth\n")
    assert load_profile(str(file)).sensors.speed.sign == 1
    assert load_profile("f1tenth").sensors.speed.sign == -1
