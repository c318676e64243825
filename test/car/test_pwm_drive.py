"""pwm_car's rules, through the real smbus2, on a PCA9685 with a servo and an ESC behind it."""

import errno
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pwm_board import MODE1, MODE2, PRE_SCALE, Bus, Chip, Esc
from rc_car_rl import load_config
from rc_car_rl.car import reasons
from rc_car_rl.car.pwm_drive import PwmDrive, find_chip
from rc_car_rl.core.car import Command
from rc_car_rl.core.errors import ConfigError, RcCarError
from rc_car_rl.sim.gated_mock import GatedMock
from rc_car_rl.sim.mock import Mock

PERIOD_S = 0.02


class Car:
    def __init__(self, monkeypatch, *changes, profile="donkeycar", bus=None):
        changes = [f"car.profile.{change}" for change in ("pwm.arm_s=1.2", *changes)]
        self.profile = load_config(None, [f"car.profile={profile}", *changes]).car.profile
        self.bus, self.esc, self.now_s = bus or Bus(), Esc(), 100.0
        self.chip, self.board = self.bus.chip, self.profile.pwm
        self.bus.plug_into_this_process(monkeypatch)
        monkeypatch.setattr("time.sleep", lambda _: None)
        self.drive = PwmDrive(self.profile, self.board, find_chip(self.board))

    def run(self, duration_s, drive=None, steer=None):
        """What the motor did in each period."""
        motors = []
        for _ in range(round(duration_s / PERIOD_S)):
            self.now_s += PERIOD_S
            if drive is not None:
                self.drive.hear_drive(drive, self.now_s)
            if steer is not None:
                self.drive.hear_steer(steer, self.now_s)
            self.drive.update(self.now_s)
            self.esc.feel(self.chip.pulse_us(self.board.drive_channel), PERIOD_S)
            motors.append(self.esc.motor)
        return motors

    def armed(self):
        self.run(1.3, 0.0)
        assert self.esc.is_armed
        return self


@pytest.mark.parametrize("oscillator_mhz", [23.5, 25, 27])
def test_donkeycars_defaults_give_its_own_counts_on_any_oscillator(monkeypatch, oscillator_mhz):
    car = Car(monkeypatch, "reverse=at_once")
    car.chip.oscillator_mhz = oscillator_mhz
    car.run(1.3, 0.0)
    for share, counts in (0, (370, 375)), (1, (500, 460)), (-1, (220, 290)):
        car.run(PERIOD_S, share, share)
        assert (car.chip.ticks(0), car.chip.ticks(1)) == counts
    assert car.chip.registers[PRE_SCALE] == 101


def test_a_jetracer_steers_on_channel_0_at_50_hz(monkeypatch):
    car = Car(monkeypatch, profile="jetracer").armed()
    car.run(PERIOD_S, 0.5, 1)
    assert [car.chip.pulse_us(n) for n in (0, 1)] == pytest.approx([1987.5, 1800], abs=2.5)
    assert car.chip.registers[PRE_SCALE] == 121


@pytest.mark.parametrize(("mode1", "mode2"), [(0x01, 0x04), (0x21, 0x14), (0x91, 0x04)])
def test_a_throttle_that_another_program_left_ends_with_the_first_update(monkeypatch, mode1, mode2):
    bus = Bus()
    bus.chip.transfer([MODE1, 0x31], 0)
    for channel in (0, 5):
        bus.chip.transfer([6 + 4 * channel, 0, 0, 0xF4, 1], 0)
    bus.chip.registers[MODE1], bus.chip.registers[MODE2] = mode1, mode2
    car = Car(monkeypatch, bus=bus)
    car.run(PERIOD_S, 1.0)
    assert (bus.chip.pulse_us(0), bus.chip.ticks(5)) == (pytest.approx(1509.6), None)


def test_it_obeys_only_after_arming_the_esc_and_hearing_a_zero(monkeypatch):
    car = Car(monkeypatch)
    car.run(0.5, 0.0)
    assert not any(car.run(3, 0.5))
    assert car.esc.is_armed
    car.run(PERIOD_S, 0.0)
    assert all(car.run(1, 0.5))


@pytest.mark.parametrize("nonsense", [math.nan, math.inf, 1.01, -7, None])
def test_nonsense_is_neutral_at_once_and_silence_soon(monkeypatch, nonsense):
    car = Car(monkeypatch).armed()
    assert all(car.run(0.1, 0.5, 1))
    car.run(PERIOD_S if nonsense else 0.22, nonsense, nonsense)
    assert (car.chip.ticks(0), car.chip.ticks(1)) == (370, 375)


@pytest.mark.parametrize(("reverse", "backs_up"), [("second_pulse", True), ("at_once", False)])
def test_a_hobby_esc_backs_up_only_with_the_second_pulse(monkeypatch, reverse, backs_up):
    car = Car(monkeypatch, f"reverse={reverse}").armed()
    for _ in range(2):
        car.run(0.2, 0.3)
        car.run(0.3, 0.0)
        assert all(motor < 0 for motor in car.run(1, -0.3)[18:]) == backs_up


def test_the_pause_is_in_the_cars_reverse_where_the_gate_turns_the_sign(monkeypatch):
    car = Car(monkeypatch, "commands.drive.sign=-1").armed()
    for share, pauses in (-0.3, False), (0.3, True):
        counts = [car.run(PERIOD_S, share) and car.chip.ticks(0) for _ in range(25)]
        assert (370 in counts, counts[-1] != 370) == (pauses, True)


@pytest.mark.parametrize("away_s", [0, 0.1, 2])
def test_a_board_that_lost_power_stands_until_it_is_armed_and_told_to_stop(
    monkeypatch, caplog, away_s
):
    car = Car(monkeypatch).armed()
    assert all(car.run(0.1, 0.5))
    car.chip.is_powered = False
    car.run(away_s, 0.5)
    car.chip.power_on()
    assert not any(car.run(3, 0.5))
    assert caplog.text.count("lost the PCA9685") == 1
    car.run(PERIOD_S, 0.0)
    assert all(car.run(0.1, 0.5))


def test_a_short_error_costs_a_moment_and_a_bus_that_can_only_write_gets_neutral(monkeypatch):
    car = Car(monkeypatch).armed()
    for errors_s, goes_on in (0.04, True), (0.5, False):
        car.bus.fails = lambda request: request["wanted"]
        assert not any(car.run(errors_s, 0.5))
        car.bus.fails = lambda request: False
        assert car.run(2, 0.5) == pytest.approx([0.55 * goes_on] * 100, abs=0.01)


@given(
    st.lists(st.sampled_from([None, 0.0, 0.4, -0.4, math.nan, "off", "on"]), max_size=25),
    st.sets(st.integers(0, 400)),
)
def test_through_any_faults_the_esc_gets_only_neutral_or_what_was_just_asked(events, failures):
    with pytest.MonkeyPatch.context() as monkeypatch:
        car = Car(monkeypatch, "pwm.arm_s=0.02")
        car.run(0.06, 0.0)
        transfers = iter(range(10**6))
        car.bus.fails = lambda request: next(transfers) in failures
        asked = {370}
        for event in events:
            if event == "on":
                car.chip.power_on()
            car.chip.is_powered &= event != "off"
            share = event if isinstance(event, float) else None
            asked |= {{0.4: 422, -0.4: 310}.get(share, 370)}
            car.run(0.06, share)
            assert car.chip.ticks(0) in {None, *asked}
        car.bus.fails = lambda request: False
        car.run(0.22)
        assert car.chip.ticks(0) == (370 if car.chip.is_powered else None)


def other_chip(bus):
    bus.chip.registers[MODE2] = 0xFF


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda bus: setattr(bus, "number", 7), "there is no /dev/i2c-1 .* pwm.bus"),
        (lambda bus: setattr(bus, "open_error", errno.EACCES), "may not open .* usermod"),
        (lambda bus: bus.devices.clear(), "no PCA9685 answers at 0x40 .*i2cdetect -y -r 1"),
        (lambda bus: bus.kernels_own.add(0x40), "a kernel driver has 0x40"),
        (other_chip, "is no PCA9685"),
        (lambda bus: bus.devices.update({0x60: Chip()}), "Waveshare.* H-bridge"),
    ],
)
def test_a_board_that_it_cannot_drive_is_explained_and_not_written_to(monkeypatch, spoil, message):
    spoil(bus := Bus())
    with pytest.raises(RcCarError, match=message):
        Car(monkeypatch, profile="jetracer", bus=bus)
    assert not bus.chip.writes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("address=40", "written with its 0x"),
        ("address=0xg", "address"),
        ("steer_channel=0", "must differ"),
        ("stop_us=370", "stop_us"),
        ("reverse_us=1600", "between"),
    ],
)
def test_wiring_that_cannot_be_is_refused(change, message):
    with pytest.raises(ConfigError, match=message):
        load_config(None, ["car.profile=donkeycar", f"car.profile.pwm.{change}"])


@pytest.mark.parametrize("profile", ["donkeycar", "jetracer"])
def test_the_gate_drives_the_mock_and_stops_it_while_its_driver_does_not_obey(profile):
    config = load_config(None, [f"car.profile={profile}"])
    car = GatedMock(config, mock := Mock(config), (48, 64, 1))
    for _ in range(10):
        car.tick(Command(0.0, 0.5))
    assert mock.body.speed_mps > 0.1
    locked = car.codec.encode([(config.car.profile.sensors.mode, 0)], 0)
    mock.sensors = lambda now_ns: dict(locked)
    car.tick(Command(0.0, 0.5))
    assert (list(car.output.reasons), car.output.command.motor) == ([reasons.LOCKED], 0)
