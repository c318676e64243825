"""A stand-in for the rccar's board, after its sketch: gkahn13/rccar, arduino/arduino.cpp."""

import os
import re
import select
import struct
import threading
import time
import tty
from collections import deque
from contextlib import suppress

LOOP_MS, TIMEOUT_MS, STALL_MS = 10, 5, 200
BYTES_PER_MS = 11  # at 115200 baud
BUFFER_BYTES = 63  # an AVR's ring of 64, which drops what comes while it is full


def frame_bytes(
    mode=2, steer=0, motor=0, volts=8, volts_b=8.25, wheels=0, forward=0, down=-9.8, bumper=100
):
    numbers = mode, steer, motor, volts, volts_b, wheels, wheels, 0.8, 0, 0, 0.6
    return b"<" + struct.pack("<18f", *numbers, forward, 0, down, 0, 0, 0.5, bumper) + b">"


class Sketch:
    """Runs a millisecond at a time. It holds its last command for ever."""

    def __init__(self, stall_every_ms=10_000):
        self.now_ms, self.mode, self.steer, self.motor = 0, 2, 0.0, 0.0
        self.readings = {}  # for frame_bytes
        self.packs = {}  # likewise, but it measures them only at its start and in each stall
        self.stall_every_ms, self.is_stalled = stall_every_ms, False
        self._wire, self._buffer, self._outgoing = deque(), deque(), bytearray()
        self._servo = self._throttle = 5000
        self._program = self._loop()

    def write(self, data):
        self._wire.extend(data)

    def switch(self, mode):
        if mode == 2 != self.mode:
            self._servo = self._throttle = 5000
        self.mode = mode

    def tick(self):
        """Returns the bytes that it has sent."""
        self.now_ms += 1
        for _ in range(min(BYTES_PER_MS, len(self._wire))):
            byte = self._wire.popleft()
            if len(self._buffer) < BUFFER_BYTES:
                self._buffer.append(byte)
        next(self._program)
        sent, self._outgoing = self._outgoing[:BYTES_PER_MS], self._outgoing[BYTES_PER_MS:]
        return bytes(sent)

    def _loop(self):
        batteries_ms, packs = 0, dict(self.packs)
        while True:
            started_ms = self.now_ms
            yield from [None] * 2  # a guess at reading the IMU
            self_driving = self.mode == 2
            if self_driving:
                self._parse((yield from self._read_line()))
            self.steer, self.motor = (
                (value - 5000) / 4999 * self_driving for value in (self._servo, self._throttle)
            )
            self._outgoing += frame_bytes(
                self.mode, self.steer, self.motor, **self.readings, **packs
            )
            if self.now_ms - batteries_ms >= self.stall_every_ms:
                batteries_ms, self.is_stalled = self.now_ms, True
                yield from [None] * STALL_MS
                self.is_stalled, packs = False, dict(self.packs)
            while self.now_ms - started_ms < LOOP_MS or len(self._outgoing) > BUFFER_BYTES:
                yield

    def _read_line(self):
        line, heard_ms = bytearray(), self.now_ms
        while self._buffer or self.now_ms - heard_ms < TIMEOUT_MS:
            if not self._buffer:
                yield
            elif (byte := self._buffer.popleft()) == ord("\n"):
                break
            else:
                line.append(byte)
                heard_ms = self.now_ms
        return bytes(line).strip()

    def _parse(self, line):
        """The number ends at the first byte that is no digit, and its length goes unchecked."""
        if (match := re.fullmatch(rb"\((\d+).*\)", line, re.DOTALL)) and int(match[1]):
            self._servo, self._throttle = divmod(int(match[1]), 10_000)


class Plug:
    """The sketch on a pseudo-terminal, in real time.

    It appears under one name each time that it is plugged in, as with a udev rule.
    """

    def __init__(self, name, **options):
        self._board, self._port = os.openpty()
        tty.setraw(self._port)
        os.set_blocking(self._board, False)
        self.sketch, self.noise = Sketch(**options), b""
        self._name, self._heard = name, b""
        name.symlink_to(os.ttyname(self._port))
        self._pulled = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    @property
    def commands(self):
        """All that were written, whether or not the sketch obeyed them."""
        return re.findall(rb"\(\d{8}\)", self._heard)

    def pull(self):
        if not self._pulled.is_set():
            self._pulled.set()
            self._thread.join()
            self._name.unlink()
            os.close(self._board)
            os.close(self._port)

    def _run(self):
        start_s, sent = time.monotonic(), b""
        while not self._pulled.is_set():
            is_readable = select.select([self._board], [], [], 0.002)[0]
            while self.sketch.now_ms < (time.monotonic() - start_s) * 1000:
                sent += self.sketch.tick()
            if is_readable:
                self.sketch.write(data := os.read(self._board, 4096))
                self._heard += data
            while len(sent) >= (size := len(frame_bytes())):
                with suppress(BlockingIOError):
                    os.write(self._board, self.noise + sent[:size])
                sent = sent[size:]
