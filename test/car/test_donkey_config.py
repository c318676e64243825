import pytest
from hypothesis import given
from hypothesis import strategies as st

from rc_car_rl.car.donkey_config import read_donkey_config
from rc_car_rl.car.python_settings import UNKNOWN, Settings
from rc_car_rl.core.config.profile_file import load_profile
from rc_car_rl.core.errors import ConfigError

PULSES = """\
STEERING_LEFT_PWM = 450
STEERING_RIGHT_PWM = 300
THROTTLE_FORWARD_PWM = 480
THROTTLE_STOPPED_PWM = 380
THROTTLE_REVERSE_PWM = 250
"""
PINS = """\
PWM_STEERING_PIN = "PCA9685.7:41.3"
PWM_STEERING_SCALE = 1.0
PWM_STEERING_INVERTED = False
PWM_THROTTLE_PIN = "PCA9685.7:41.12"
PWM_THROTTLE_SCALE = 1.0
PWM_THROTTLE_INVERTED = False
"""
CHANNELS = "PCA9685_I2C_ADDR = 0x41\nPCA9685_I2C_BUSNUM = 7\n"
CHANNELS += "STEERING_CHANNEL = 3\nTHROTTLE_CHANNEL = 12\n"
ENTRIES = "".join('  "{}": {},\n'.format(*row.split(" = ")) for row in (PINS + PULSES).splitlines())
BY_PINS = 'DRIVE_TRAIN_TYPE = "PWM_STEERING_THROTTLE"\n'
V3 = 'DRIVE_TRAIN_TYPE = "SERVO_ESC"\n' + CHANNELS + PULSES
V4_3 = BY_PINS + PINS + PULSES
V5 = BY_PINS + "PWM_STEERING_THROTTLE = {\n" + ENTRIES + "}\n"
COUNTS = [450, 300, 480, 380, 250]


@pytest.fixture
def read(tmp_path):
    def read(own, beside=None):
        (tmp_path / "myconfig.py").write_bytes(own if isinstance(own, bytes) else own.encode())
        if beside is not None:
            (tmp_path / "config.py").write_text(beside)
        return read_donkey_config(tmp_path / "myconfig.py")

    return read


def counts(found):
    """What the chip is sent for left, right, forward, stop and reverse."""
    board = load_profile(found.keys).pwm
    assert (board.bus, board.address, board.prescale) == (7, 0x41, 101)
    return [board.ticks(s, 0)[3] for s in (1, -1)] + [board.ticks(0, s)[12] for s in (1, 0, -1)]


@pytest.mark.parametrize("text", [V3, V3.replace("SERVO_ESC", "I2C_SERVO"), V4_3, V5])
def test_each_version_gives_the_chip_the_same_counts_from_either_file(read, tmp_path, text):
    for own, beside, file in (text, None, "myconfig.py"), ("# X = 1\n", text, "config.py"):
        found = read(own, beside)
        assert (counts(found), found.unknown, found.notes) == (COUNTS, {}, [])
        assert found.sources.keys() == {f"pwm.{key}" for key in found.keys["pwm"]}
        assert found.sources["pwm.stop_us"].startswith("THROTTLE_STOPPED_PWM is 380 on line")
        assert found.sources["pwm.stop_us"].endswith(f" of {file}")
        assert read_donkey_config(tmp_path) == read_donkey_config(tmp_path / "config.py") == found


@pytest.mark.parametrize(
    ("own", "beside"),
    [
        ("THROTTLE_STOPPED_PWM = 1\nTHROTTLE_STOPPED_PWM: int = 390", V3),
        ("mid = 400\nTHROTTLE_STOPPED_PWM = int(mid - 2 * 7.5)\nTHROTTLE_STOPPED_PWM += 5", V3),
        ("CAR = 'b'\nif CAR == 'a':\n  x = 1\nelif CAR != 'c':\n  THROTTLE_STOPPED_PWM = 390", V3),
        ("from config import *\nPWM_STEERING_THROTTLE['THROTTLE_STOPPED_PWM'] += 10", V5),
        (V5 + "d = PWM_STEERING_THROTTLE\nd['THROTTLE_STOPPED_PWM'] = 390\nprint(d)", V3),
    ],
)
def test_later_lines_win_and_plain_arithmetic_is_done(read, own, beside):
    assert counts(read(own, beside)) == [450, 300, 480, 390, 250]


def test_a_scale_is_applied_as_donkeycar_applies_it(read):
    found = read(V5.replace('THROTTLE_SCALE": 1.0', 'THROTTLE_SCALE": 0.93'))
    assert counts(found) == [450, 300, 446, 353, 232]


def test_old_names_that_donkeycar_ignores_are_ignored_with_a_note(read):
    found = read("THROTTLE_STOPPED_PWM = 400", V5)
    assert counts(found) == COUNTS
    assert "THROTTLE_STOPPED_PWM" in found.notes[0]


def test_a_myconfig_alone_says_what_it_lacks(read):
    found = read(PULSES + "PCA9685_I2C_BUSNUM = None")
    assert found.unknown.keys() == {"pwm.address", "pwm.steer_channel", "pwm.drive_channel"}
    assert (found.keys["pwm"]["bus"], len(found.notes)) == (1, 1)


@pytest.mark.parametrize(
    ("own", "beside"),
    [
        ("import os\nTHROTTLE_STOPPED_PWM = int(os.environ['STOP'])", V3),
        ("THROTTLE_STOPPED_PWM = THROTTLE_FORWARD_PWM - 90", V3),  # the files share no names
        ("import os\nif os.name == 'posix':\n  THROTTLE_STOPPED_PWM = 390", V3),
        ("try:\n  from mine import THROTTLE_STOPPED_PWM\nexcept ImportError:\n  pass", V3),
        ("from mine import *", V3),
        ("globals().update(mine)", V3),
        ("DRIVE_TRAIN_TYPE = choose()", V3),
        ("THROTTLE_STOPPED_PWM = 9 ** 9 ** 9", V3),
        ("def f():\n  global X\n  X = 1\nX = 390\nf()\nTHROTTLE_STOPPED_PWM = X", V3),
        ("PWM_STEERING_THROTTLE['THROTTLE_STOPPED_PWM'] = 390", V5),
        ("PWM_STEERING_THROTTLE = {'STEERING_LEFT_PWM': 400}", V5),
        (V5 + "PWM_STEERING_THROTTLE.update(mine)", None),
    ],
)
def test_what_only_running_could_tell_is_marked_and_left_out(read, own, beside):
    found = read(own, beside)
    assert "of myconfig.py" in found.unknown["pwm.stop_us"]
    assert "stop_us" not in found.keys["pwm"]


def test_the_file_is_not_run(read, tmp_path):
    assert counts(read(V3 + f"open({str(tmp_path / 'ran')!r}, 'w')")) == COUNTS
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1", "utf-16"])
def test_any_encoding_and_line_ending_reads_alike(read, encoding):
    text = "# Lenkung geprüft\nDATA = 'C:\\data'\n" + V5
    assert counts(read(text.replace("\n", "\r\n").encode(encoding))) == COUNTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (V3.replace("SERVO_ESC", "DC_TWO_WHEEL"), "'DC_TWO_WHEEL' on line 1 .* only a servo"),
        (V5.replace("PCA9685.7:41.3", "RPI_GPIO.BOARD.33"), "RPI_GPIO.* needs a PCA9685"),
        (V5.replace("7:41.3", "7:40.3"), "two boards"),
        (V5.replace("False", "True"), "inverted"),
        (V3.replace("250", "-4095"), "H-bridge"),
        (V3.replace("380", "'380'"), "not a number"),
        (V3.replace("380", "490"), "stop_us must lie between"),
        ("# STEERING_LEFT_PWM = 460", "sets no steering"),
        (V3 + " STEERING_LEFT_PWM = 460", "line 11 is not Python"),
        ("\0\1\2\3\4", "myconfig.py"),
        ("#" * 300_000, "over the limit"),
        ("X = " + "1+" * 20_000 + "1", "too deeply"),
    ],
    ids=lambda text: ascii(text[-25:]),
)
def test_a_file_or_a_car_that_will_not_do_gets_one_message(read, text, message):
    with pytest.raises(ConfigError, match=message):
        read(text)


NAMES = st.sampled_from(["A", "B", "D['k']", "E['k']"])
TERMS = st.recursive(
    NAMES | st.integers(1, 9).map(str),
    lambda term: (
        st.builds("({} {} {})".format, term, st.sampled_from(["+", "-", "*", "==", "%"]), term)
        | st.builds("{}({})".format, st.sampled_from(["int", "round", "-", "f"]), term)
    ),
    max_leaves=3,
)
LINES = st.builds("{} {} {}".format, NAMES, st.sampled_from(["=", "+=", "|="]), TERMS)
LINES |= st.sampled_from(
    ["E = D", "E = {'k': 5}", "D.update(k=7)", "A, B = B, A", "[E][0]['k'] = 2", "E |= {'k': 8}"]
)


@given(
    st.lists(LINES | st.builds("if {}: {}".format, TERMS, LINES), max_size=8),
    st.sampled_from(["return x", "global A; A = 4; return x", "D['k'] = 6; return x"]),
)
def test_each_value_that_is_told_is_the_one_that_python_gives(tmp_path, lines, body):
    text = "\n".join([f"def f(x): {body}", "A = 1; B = 2; D = {'k': 3}; E = {'k': 4}", *lines])
    try:
        exec(text, truth := {})
    except ZeroDivisionError:
        return
    (tmp_path / "settings.py").write_text(text)
    settings = Settings(tmp_path / "settings.py")
    for name in "ABDE":
        told, true = settings.get(name).value, truth[name]
        if isinstance(told, dict):
            told, true = told["k"].value, true["k"]
        assert told is UNKNOWN or told == true
