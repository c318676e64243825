"""Reading safetensors bytes with a typed, versioned header and a checksum, without torch."""

import hashlib
import json
from pathlib import Path
from typing import Any, TypeVar

import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel
from safetensors import SafetensorError

from rc_car_rl.core.errors import PolicyError
from rc_car_rl.run.policies import MAX_BYTES

Arrays = dict[str, NDArray[Any]]


class Header(BaseModel):
    """A subclass gives ``format`` a default, which is the newest version that can be read."""

    format: int


HeaderType = TypeVar("HeaderType", bound=Header)


def unpack_arrays(
    kind: str, header_type: type[HeaderType], data: bytes
) -> tuple[HeaderType, Arrays]:
    """Raise PolicyError where the bytes are too many, damaged, or from a later release."""
    if len(data) > MAX_BYTES:
        raise PolicyError(f"it is over the limit of {MAX_BYTES >> 20} MiB")
    try:
        arrays = safetensors.numpy.load(data)
        # safetensors hands out metadata only for a path, so the header is read here.
        metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
        text = metadata[kind]
        version = Header.model_validate_json(text).format
        if version > header_type.model_fields["format"].default:
            raise PolicyError(f"it is in format {version}; upgrade rc_car_rl to read it")
        if metadata["sha256"] != checksum_of(text, arrays):
            raise PolicyError("it is damaged: its checksum is wrong")
        return header_type.model_validate_json(text), arrays
    except (SafetensorError, ValueError, KeyError, TypeError):
        raise PolicyError(f"it is damaged, or is not an {kind.replace('.', ' ')}") from None


def read_bytes(path: Path) -> bytes:
    """Read at most one byte over the limit, so that a huge file can't fill the memory."""
    try:
        with path.open("rb") as file:
            return file.read(min(path.stat().st_size, MAX_BYTES + 1))
    except OSError as error:
        raise PolicyError(error.strerror) from None


def checksum_of(header_text: str, arrays: Arrays) -> str:
    sha256 = hashlib.sha256(header_text.encode())
    for name in sorted(arrays):
        sha256.update(name.encode() + arrays[name].tobytes())
    return sha256.hexdigest()
