"""Writing an `.npz` file atomically, and reading one without trusting it."""

import io
import math
import os
import shutil
import uuid
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fastlik.train.records import Array

# Weights hardly compress, so a file that claims to unpack to far more than its size is not ours.
MAX_COMPRESSION = 100


def write_arrays(path: str | os.PathLike[str], arrays: dict[str, Any]) -> None:
    """Readers, and a crash, see either the old file or the whole new one."""
    destination = Path(path).resolve()
    temporary = destination.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with temporary.open("xb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        if destination.exists():
            shutil.copymode(destination, temporary)
        os.replace(temporary, destination)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def read_arrays(file: BinaryIO, required: str) -> dict[str, Array]:
    """Read-only arrays. Unlike `np.load`, this allocates nothing on the word of a header."""
    file_size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        if f"{required}.npy" not in archive.namelist():
            raise KeyError(required)
        entries = archive.infolist()
        claimed = sum(entry.file_size for entry in entries)
        if claimed > MAX_COMPRESSION * file_size:
            raise ValueError(f"it claims to hold {claimed} bytes in {file_size}")
        return {
            entry.filename.removesuffix(".npy"): _read_array(archive, entry) for entry in entries
        }


def _read_array(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Array:
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{entry.filename} is compressed in a way that NumPy does not use")
    with archive.open(entry) as member:
        data = member.read(entry.file_size)  # verifies the checksum
    stream = io.BytesIO(data)
    if np.lib.format.read_magic(stream) != (1, 0):
        raise ValueError(f"{entry.filename} has an unexpected header")
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.hasobject:
        raise ValueError(f"{entry.filename} holds pickled objects, which are never loaded")
    if dtype.kind in "cV":
        raise ValueError(f"{entry.filename} holds {dtype}")
    size = len(data) - stream.tell()
    # An axis of 0, or items of no size, would let any other length pass.
    is_bounded = dtype.itemsize > 0 and all(0 <= length <= size for length in shape)
    if not is_bounded or math.prod(shape) * dtype.itemsize != size:
        raise ValueError(f"{entry.filename} claims the shape {shape}, but holds {size} bytes")
    return np.frombuffer(data, dtype, offset=stream.tell()).reshape(
        shape, order="F" if is_fortran else "C"
    )
