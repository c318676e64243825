"""A frozen vision transformer, from the model hub or from a folder."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import xxhash
from torch import Tensor
from torch.nn.functional import interpolate, layer_norm

from rc_car_rl.core.errors import TeacherError
from rc_car_rl.core.view import Values
from rc_car_rl.model.devices import halved, on_device

SIZE, PATCHES = (126, 224), (9, 16)  # of the frames that it is given, and of its features

_FILES = ["config.json", "model.safetensors"]  # no code, and no pickle
_FAMILIES = "dinov2", "dinov2_with_registers"
_MEANS, _DEVIATIONS = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_AT_ONCE = 8


class Backbone:
    def __init__(self, name: str, device: torch.device) -> None:
        """Raise TeacherError where it can't be had. A name is downloaded once."""
        if not find_spec("transformers"):
            raise TeacherError("it needs its extra: pip install '.[teacher]'")
        try:
            folder = Path(name) if Path(name).is_absolute() else _downloaded(name)
            self._network = _loaded(folder).to(device).eval().requires_grad_(False)
            self.digest = xxhash.xxh3_64_hexdigest((folder / _FILES[1]).read_bytes())
        except TeacherError:
            raise
        except Exception as error:  # The hub, its client and the loader each raise their own kinds.
            reason = str(error).strip().partition("\n")[0] or type(error).__name__
            raise TeacherError(f"can't load {name}: {reason}") from None
        self.device = device
        self.channels = 2 * self._network.config.hidden_size

    def features(self, frames: Values) -> Tensor:
        """Return [n, channels, *PATCHES] for RGB frames [n, *SIZE, 3]."""
        parts = (frames[first : first + _AT_ONCE] for first in range(0, len(frames), _AT_ONCE))
        return torch.cat([self._of(on_device(part, self.device)) for part in parts])

    @torch.no_grad()
    def _of(self, frames: Tensor) -> Tensor:
        means, deviations = (on_device(values, self.device) for values in (_MEANS, _DEVIATIONS))
        pixels = ((frames / 255 - means) / deviations).permute(0, 3, 1, 2)
        size = [count * self._network.config.patch_size for count in PATCHES]
        with halved(self.device):
            seen = self._network(
                interpolate(pixels, size, mode="bilinear"), output_hidden_states=True
            )
        # The last layer knows best what a thing is, and an earlier one where its edges are.
        layers = seen.hidden_states[len(seen.hidden_states) * 3 // 4], seen.hidden_states[-1]
        patches = [layer[:, -PATCHES[0] * PATCHES[1] :].float() for layer in layers]
        features = torch.cat([layer_norm(each, each.shape[2:]) for each in patches], 2)
        return torch.unflatten(features, 1, PATCHES).permute(0, 3, 1, 2).half()


def _downloaded(name: str) -> Path:
    """Return the model's folder in the hub's cache. The network is asked only if it isn't there."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    for file in _FILES:
        cached = try_to_load_from_cache(name, file)
        path = cached if isinstance(cached, str) else hf_hub_download(name, file)
    return Path(path).parent


def _loaded(folder: Path) -> Any:
    from transformers import AutoConfig, AutoModel, logging

    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    if missing := [file for file in _FILES if not (folder / file).is_file()]:
        raise TeacherError(f"{folder} has no {missing[0]}")
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if config.model_type not in _FAMILIES:
        raise TeacherError(
            f"its backbone is a {config.model_type}, not one of {', '.join(_FAMILIES)}"
        )
    return AutoModel.from_pretrained(folder, trust_remote_code=False, use_safetensors=True).float()
