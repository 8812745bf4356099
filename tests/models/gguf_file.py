"""Writes GGUF version 3 with numpy alone, streaming each tensor so that a file may exceed memory."""

import math
import os
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tests.models.formats import F32, Bytes, Format, encode_floats

type Scalar = bool | int | float | str | np.uint16 | np.int32
type Metadata = dict[str, Scalar | list[str] | list[np.int32] | list[bool] | list[float]]

_ALIGNMENT = 32
_ARRAY_TYPE = 9
# Python type: GGUF's type id and struct's code.
_TYPES: Mapping[type, tuple[int, str]] = {
    np.uint16: (2, "H"),
    int: (4, "I"),
    np.int32: (5, "i"),
    float: (6, "f"),
    bool: (7, "?"),
    str: (8, ""),
}


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]  # Slowest dimension first: a linear weight is (outputs, inputs).
    format: Format
    pieces: Iterable[Bytes]  # Its stored bytes. Read once, when the tensor is written.
    hollow: bool = False  # Whether it is a hole in the file instead, which takes no room.

    def __post_init__(self) -> None:
        if self.shape[-1] % self.format.block_values:
            raise ValueError(f"{self.name}: rows of {self.shape[-1]} are not whole {self.format.name} blocks")

    @property
    def size(self) -> int:
        return math.prod(self.shape) // self.format.block_values * self.format.block_bytes


def float_tensor(name: str, values: NDArray[np.floating], format: Format = F32) -> Tensor:
    return Tensor(name, values.shape, format, [encode_floats(values, format)])


def integer_tensor(name: str, values: NDArray[Any]) -> Tensor:
    return Tensor(name, values.shape, Format("I32", 26, 1, 4), [values.astype("<i4").view(np.uint8)])


def _scalar(value: Scalar) -> bytes:
    if isinstance(value, str):
        return struct.pack("<Q", len(value.encode())) + value.encode()
    return struct.pack("<" + _TYPES[type(value)][1], value)


def header_bytes(metadata: Metadata, tensors: Sequence[Tensor]) -> bytes:
    fields = [b"GGUF", struct.pack("<IQQ", 3, len(tensors), len(metadata))]
    for key, value in metadata.items():
        fields.append(_scalar(key))
        if isinstance(value, list):
            fields += [struct.pack("<IIQ", _ARRAY_TYPE, _TYPES[type(value[0])][0], len(value))]
            fields += map(_scalar, value)
        else:
            fields += [_scalar(_TYPES[type(value)][0]), _scalar(value)]
    offset = 0
    for tensor in tensors:
        fields += [_scalar(tensor.name), _scalar(len(tensor.shape))]
        fields += [struct.pack("<Q", extent) for extent in reversed(tensor.shape)]
        fields += [struct.pack("<IQ", tensor.format.gguf_type, offset)]
        offset += tensor.size + -tensor.size % _ALIGNMENT
    return b"".join(fields)


def _write_part(path: Path, metadata: Metadata, tensors: Sequence[Tensor]) -> None:
    with path.open("wb") as file:
        file.write(header_bytes(metadata, tensors))
        file.write(bytes(-file.tell() % _ALIGNMENT))
        for tensor in tensors:
            if tensor.hollow:
                file.truncate(file.seek(tensor.size + -tensor.size % _ALIGNMENT, os.SEEK_CUR))
                continue
            written = sum(file.write(piece.data) for piece in tensor.pieces)
            assert written == tensor.size, tensor.name
            file.write(bytes(-written % _ALIGNMENT))


def write_gguf(path: Path, metadata: Metadata, tensors: Sequence[Tensor], parts: int = 1) -> Path:
    """Returns the file to load: `path`, or with several parts STEM-00001-of-0000N.gguf beside it."""
    if parts == 1:
        _write_part(path, metadata, tensors)
        return path
    paths = [path.with_name(f"{path.stem}-{part + 1:05}-of-{parts:05}.gguf") for part in range(parts)]
    for part, part_path in enumerate(paths):
        split: Metadata = {
            "split.no": np.uint16(part),
            "split.count": np.uint16(parts),
            "split.tensors.count": np.int32(len(tensors)),
        }
        share = tensors[part * len(tensors) // parts : (part + 1) * len(tensors) // parts]
        _write_part(part_path, split if part else metadata | split, share)
    return paths[0]
