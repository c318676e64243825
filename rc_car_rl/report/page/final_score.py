"""The evaluation that `demo` and `learn` end with, kept for later reports."""

import re
from contextlib import suppress

from pydantic import BaseModel, ConfigDict, Field

from rc_car_rl.core.files import write_whole
from rc_car_rl.training.run_dir import RunDir

_NAME = "evaluation.json"


class FinalScore(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    version: int = Field(default=1, le=1)  # of this format
    policy: str  # the name of its file
    minutes: float  # of driving, by then
    metres_per_crash: float  # with no crash, all the metres
    crashes: int | None = None  # None where the file doesn't say
    random_metres_per_crash: float
    progress: float

    @property
    def whose(self) -> str:
        return re.sub(r"^v0*(\d+)\.safetensors$", r"policy \1", self.policy)

    def save(self, run: RunDir) -> None:
        write_whole(run.metrics / _NAME, self.model_dump_json().encode())


def final_score_in(run: RunDir) -> FinalScore | None:
    """Raises ValueError where the file is damaged, or from a later release."""
    with suppress(FileNotFoundError):
        return FinalScore.model_validate_json((run.metrics / _NAME).read_bytes())
    return None
