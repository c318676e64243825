"""A PCA9685 as NXP's data sheet describes it, the bus that it is on, and a hobby ESC."""

import errno
import json
import os
import socket
import threading
import uuid
from contextlib import contextmanager
from pathlib import Path

import i2c_bus

MODE1, MODE2, LED0, LAST_LED, ALL_LED, PRE_SCALE = 0x00, 0x01, 0x06, 0x45, 0xFA, 0xFE
RESTART, AUTO_INCREMENT, SLEEP, INVERT, FULL = 0x80, 0x20, 0x10, 0x10, 0x10


class Chip:
    """It makes its pulses until it is told otherwise, whatever becomes of the computer."""

    def __init__(self, oscillator_mhz=25.0):
        self.oscillator_mhz, self.writes = oscillator_mhz, 0
        self.power_on()

    def power_on(self):
        self.registers = bytearray(256)
        self.registers[:LED0] = 0x11, 0x04, 0xE2, 0xE4, 0xE8, 0xE0
        self.registers[LED0 : LAST_LED + 1] = bytes([0, 0, 0, FULL]) * 16
        self.registers[PRE_SCALE] = 0x1E
        self.is_powered = True

    def transfer(self, sent, wanted):
        """One I²C transfer. The outputs change at its STOP."""
        pointer, *values = sent
        if not self.is_powered or LAST_LED < pointer < ALL_LED:
            return errno.EREMOTEIO, []
        registers = self.registers[:]
        for value in values:
            self._write(registers, pointer, value)
            if registers[MODE1] & AUTO_INCREMENT:
                pointer = 0 if pointer in (LAST_LED, PRE_SCALE) else pointer + 1
        self.registers, self.writes = registers, self.writes + bool(values)
        return 0, [registers[pointer]] * wanted

    def ticks(self, channel):
        """How long the output is high in each period, or None where it makes no pulse."""
        registers = self.registers
        on_low, on_high, off_low, off_high = registers[LED0 + 4 * channel :][:4]
        is_halted = not self.is_powered or registers[MODE1] & (SLEEP | RESTART)
        if is_halted or (on_high | off_high) & FULL:
            return None
        high = ((off_high - on_high << 8) + off_low - on_low) % 4096
        return (4096 - high if registers[MODE2] & INVERT else high) or None

    def pulse_us(self, channel):
        ticks = self.ticks(channel)
        return ticks and ticks * (self.registers[PRE_SCALE] + 1) / self.oscillator_mhz

    def _write(self, registers, pointer, value):
        mode = registers[MODE1]
        if pointer == MODE1:
            # Sleep halts running channels, until a 1 is written to RESTART while it is awake.
            halts = value & SLEEP and any(map(self.ticks, range(16)))
            stays = mode & RESTART and not (value & RESTART and not mode & SLEEP)
            registers[MODE1] = value & ~RESTART | (RESTART if halts or stays else 0)
        elif pointer == PRE_SCALE:
            if mode & SLEEP:
                registers[PRE_SCALE] = max(value, 3)
        elif pointer < LED0:
            registers[pointer] = value
        else:
            everywhere = range(LED0 + pointer - ALL_LED, LAST_LED + 1, 4)
            for each in everywhere if pointer >= ALL_LED else [pointer]:
                registers[each] = value
            registers[MODE1] &= ~RESTART


class Bus:
    def __init__(self, number=1):
        self.number, self.chip = number, Chip()
        self.devices = {0x40: self.chip}
        self.open_error, self.kernels_own = 0, set()
        self.fails = lambda request: False

    def ask(self, request):
        if request["bus"] != self.number:
            return errno.ENOENT, []
        if "address" not in request:
            return self.open_error, []
        if "sent" not in request:
            return errno.EBUSY if request["address"] in self.kernels_own else 0, []
        if request["address"] not in self.devices or self.fails(request):
            return errno.EREMOTEIO, []
        return self.devices[request["address"]].transfer(request["sent"], request["wanted"])

    def plug_into_this_process(self, monkeypatch):
        open_, ioctl = i2c_bus.system_calls(self.ask)
        monkeypatch.setattr("os.open", open_)
        monkeypatch.setattr("smbus2.smbus2.ioctl", ioctl)

    @contextmanager
    def plugged_into_children(self, monkeypatch, folder):
        name = uuid.uuid4().hex
        folder.mkdir()
        (folder / "sitecustomize.py").write_text(Path(i2c_bus.__file__).read_text())
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        monkeypatch.setenv(i2c_bus.SOCKET_VARIABLE, name)
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
            server.bind("\0" + name)
            thread = threading.Thread(target=self._serve, args=(server,))
            thread.start()
            try:
                yield self
            finally:
                server.sendto(b"", "\0" + name)
                thread.join()

    def _serve(self, server):
        while (received := server.recvfrom(1024))[0]:
            answer = json.dumps(self.ask(json.loads(received[0])))
            try:
                server.sendto(answer.encode(), received[1])
            except ConnectionRefusedError:  # it was killed
                continue


class Esc:
    """It arms on a second of neutral, and after driving forward takes reverse for a brake."""

    def __init__(self, neutral_us=1500):
        self._neutral_us, self._neutral_s = neutral_us, 0.0
        self.is_armed, self._may_reverse, self._has_braked = False, False, False
        self.motor = 0.0

    def feel(self, pulse_us, duration_s):
        if pulse_us is None:
            self.is_armed, self._neutral_s, self.motor = False, 0.0, 0.0
            return
        share = (pulse_us - self._neutral_us) / 500
        share = 0.0 if abs(share) < 0.05 else share
        self._neutral_s = 0.0 if share else self._neutral_s + duration_s
        self.is_armed |= self._neutral_s >= 1
        if share > 0:
            self._may_reverse = self._has_braked = False
        self._has_braked |= share < 0
        self._may_reverse |= self._has_braked and self._neutral_s >= 0.1
        self.motor = share if self.is_armed and (share > 0 or self._may_reverse) else 0.0
