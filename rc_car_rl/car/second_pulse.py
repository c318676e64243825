"""Getting a hobby ESC into reverse: a pulse that it takes for a brake, neutral, and a second."""

BRAKE_S, NEUTRAL_S = 0.15, 0.15


class SecondPulse:
    """Passes motor values on, and puts a pause into the first reverse after a drive forward."""

    def __init__(self) -> None:
        self._reversing_s = 0.0  # What the ESC did before this started is not known.
        self._was_reverse = False

    def output(self, motor: float, elapsed_s: float) -> float:
        """Return what to send now. ``elapsed_s`` is how long the last output lasted."""
        if self._was_reverse:
            # However long an output lasts, the next phase gets one of its own.
            self._reversing_s += min(elapsed_s, BRAKE_S, NEUTRAL_S)
        if motor > 0 or (not motor and not self.is_in_reverse):
            self._reversing_s = 0.0
        self._was_reverse = motor < 0
        return 0.0 if self._reversing_s >= BRAKE_S and not self.is_in_reverse else motor

    @property
    def is_in_reverse(self) -> bool:
        return self._reversing_s >= BRAKE_S + NEUTRAL_S
