"""A policy's network as it is trained, behind the interface that a driver asks through."""

from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray

from rc_car_rl.core.observation import Inputs
from rc_car_rl.core.odometry import Steering
from rc_car_rl.model.file import Policy, StudentPolicy, unpack_policy
from rc_car_rl.model.inputs import in_grey, tensors_of
from rc_car_rl.model.network import Sight, chance
from rc_car_rl.policy.predictor import Seen
from rc_car_rl.policy.sequences import Sequences
from rc_car_rl.policy.task import Outlook


class TorchPredictor:
    def __init__(self, policy: Policy) -> None:
        self.info, self._model = policy.info, policy.model
        self.takes_any_horizon = policy.info.model.takes_any_horizon
        learned, calibration = policy.model.motion.learned(), policy.model.calibration
        self.steering = Steering(learned["turn_per_m"], learned["delay_s"], policy.model.trim_rad)
        self.view = calibration.view if calibration else None

    @torch.inference_mode()
    def see(self, inputs: Inputs, dropout_samples: int = 0, seed: int = 0) -> Seen:
        generator = torch.Generator().manual_seed(seed) if dropout_samples else None
        sight = self._model.see(tensors_of(inputs), dropout_samples, generator)
        ranges = None if sight.ranges is None else sight.ranges.exp().mean(0).numpy()
        return Seen(partial(self._foresee, sight), ranges)

    @torch.inference_mode()
    def _foresee(self, sight: Sight, tried: Sequences) -> Outlook:
        model = self._model
        prediction = model.predict(sight, torch.from_numpy(tried))
        kinds, track = model.config.all_cues, prediction.track
        cues = {
            name: (chance(said) if kinds[name].loss == "cross_entropy" else said).mean(0).numpy()
            for name, said in prediction.cues.items()
        }
        paths_m = torch.stack((track.x_m, track.y_m), -1)
        within, beyond = model.dangers(prediction)
        return Outlook((within + beyond).numpy(), cues, paths_m.numpy(), beyond.mean(0).numpy())


class TorchStudentPredictor:
    def __init__(self, policy: StudentPolicy) -> None:
        self.info, self._student = policy.info, policy.model

    @torch.inference_mode()
    def guess(self, inputs: Inputs, hidden: Any) -> tuple[NDArray[Any], NDArray[Any], Any]:
        batch = tensors_of({name: values[None] for name, values in inputs.items()})
        if not self.info.observation.colour:
            batch["image"] = in_grey(batch["image"])
        mean, std, memory = self._student(batch, None if hidden is None else torch.tensor(hidden))
        return mean[0, -1].numpy(), std[0, -1].numpy(), None if memory is None else memory.numpy()


def open_with_torch(data: bytes) -> TorchPredictor | TorchStudentPredictor:
    """Open the bytes of a policy file, or raise PolicyError."""
    policy = unpack_policy(data)
    return TorchPredictor(policy) if isinstance(policy, Policy) else TorchStudentPredictor(policy)
