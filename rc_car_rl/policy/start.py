"""The policy that ships with the package, and whether a new run begins from it."""

from pathlib import Path

from rc_car_rl.core.config.learning import AUTO, START
from rc_car_rl.core.config.load import is_policy_or_run
from rc_car_rl.core.config.sections import Config

START_FILE = Path(__file__).with_name("start.safetensors")


def is_start(path: Path) -> bool:
    return str(path).lower() == START and not is_policy_or_run(path)


def first_policy(config: Config, *, is_real: bool) -> str | None:
    """Return what ``trainer.init_policy`` comes to, where None is random weights."""
    if (named := config.trainer.init_policy) != AUTO:
        return named
    takes_it = config.model.encoder in (None, "pretrained") and not config.model.terminal_value
    is_wanted = is_real or config.model.encoder == "pretrained"
    return START if is_wanted and takes_it and config.observation.has_camera else None
