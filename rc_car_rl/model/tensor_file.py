"""Torch's tensors to and from the bytes that ``policy/array_file.py`` reads."""

import safetensors.numpy
import torch
from torch import Tensor

from rc_car_rl.policy.array_file import Header, HeaderType, checksum_of, unpack_arrays


def pack_tensors(kind: str, header: Header, tensors: dict[str, Tensor]) -> bytes:
    arrays = {name: tensor.detach().cpu().contiguous().numpy() for name, tensor in tensors.items()}
    text = header.model_dump_json()
    return safetensors.numpy.save(arrays, {kind: text, "sha256": checksum_of(text, arrays)})


def unpack_tensors(
    kind: str, header_type: type[HeaderType], data: bytes
) -> tuple[HeaderType, dict[str, Tensor]]:
    header, arrays = unpack_arrays(kind, header_type, data)
    return header, {name: torch.from_numpy(array) for name, array in arrays.items()}
