"""Taking a PCA9685's wiring and pulses from the owner's Donkeycar, where there is one."""

from pathlib import Path

from rc_car_rl.car.donkey_config import read_donkey_config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.files import expanded
from rc_car_rl.setup.bench import NO, YES, Owner
from rc_car_rl.setup.progress import PROFILE, Progress, dotted

USUAL_FILE = Path("~/mycar/myconfig.py")
_USUAL_PULSES = (
    "The wiring and the pulses are the profile's. If the servo strains at full lock, bring "
    "left_us and right_us nearer together."
)


def read_calibration(file: Path | None, progress: Progress, owner: Owner) -> None:
    values = progress.found.values
    if not file and values.get(f"{PROFILE}base") == "donkeycar" and expanded(USUAL_FILE).exists():
        question = f"Take the wiring and the calibration from {USUAL_FILE}?"
        file = USUAL_FILE if owner.ask("donkey", question, (YES, NO)) != NO else None
    if not file:
        if progress.profile.pwm and not any(key.startswith(f"{PROFILE}pwm") for key in values):
            progress.found.unknown[f"{PROFILE}pwm"] = _USUAL_PULSES
        return
    donkey = read_donkey_config(file)
    for key, value in dotted(donkey.keys).items():
        if value != {} and PROFILE + key not in values:
            progress.add(PROFILE + key, value, donkey.sources.get(key, ""))
    progress.found.unknown |= {PROFILE + key: why for key, why in donkey.unknown.items()}
    for sentence in (*donkey.notes, *(f"{key}: {why}" for key, why in donkey.unknown.items())):
        owner.tell(sentence)
    question = "For those keys, go on with Donkeycar's defaults?"
    if donkey.unknown and owner.ask("without", question, (YES, NO)) == NO:
        raise RcCarError(
            "give those keys as in --set car.profile.pwm.stop_us=1500, or mend the file"
        )
