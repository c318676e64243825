"""Safetensors bytes with a typed, versioned header and a checksum. Nothing in them is code."""

import hashlib
import json
from pathlib import Path
from typing import TypeVar

import safetensors.torch
from pydantic import BaseModel
from safetensors import SafetensorError
from torch import Tensor

from rc_car_rl.core.errors import PolicyError
from rc_car_rl.run.policies import MAX_BYTES


class Header(BaseModel):
    """A subclass gives ``format`` a default, which is the newest version that can be read."""

    format: int


HeaderType = TypeVar("HeaderType", bound=Header)


def pack_tensors(kind: str, header: Header, tensors: dict[str, Tensor]) -> bytes:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    text = header.model_dump_json()
    return safetensors.torch.save(tensors, {kind: text, "sha256": _checksum(text, tensors)})


def unpack_tensors(
    kind: str, header_type: type[HeaderType], data: bytes
) -> tuple[HeaderType, dict[str, Tensor]]:
    if len(data) > MAX_BYTES:
        raise PolicyError(f"it is over the limit of {MAX_BYTES >> 20} MiB")
    try:
        tensors = safetensors.torch.load(data)
        # safetensors hands out metadata only for a path, so the header is read here.
        metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
        text = metadata[kind]
        version = Header.model_validate_json(text).format
        if version > header_type.model_fields["format"].default:
            raise PolicyError(f"it is in format {version}; upgrade rc_car_rl to read it")
        if metadata["sha256"] != _checksum(text, tensors):
            raise PolicyError("it is damaged: its checksum is wrong")
        return header_type.model_validate_json(text), tensors
    except (SafetensorError, ValueError, KeyError, TypeError, RuntimeError):
        raise PolicyError(f"it is damaged, or is not an {kind.replace('.', ' ')}") from None


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(min(path.stat().st_size, MAX_BYTES + 1))
    except OSError as error:
        raise PolicyError(error.strerror) from None


def _checksum(text: str, tensors: dict[str, Tensor]) -> str:
    sha256 = hashlib.sha256(text.encode())
    for name in sorted(tensors):
        sha256.update(name.encode() + tensors[name].numpy().tobytes())
    return sha256.hexdigest()
