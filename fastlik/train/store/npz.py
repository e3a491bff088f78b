"""Writing an `.npz` file atomically, and reading one without trusting it."""

import errno
import io
import math
import os
import shutil
import uuid
import zipfile
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fastlik.train.data.records import Array

# Weights hardly compress, so a file that claims to unpack to far more than its size is not ours.
MAX_COMPRESSION = 100


def write_arrays(path: str | os.PathLike[str], arrays: dict[str, Any]) -> None:
    """Readers, and a crash, see either the old file or the whole new one.

    A file that is there keeps its kind, owner and permissions. If only writing into it can keep
    them, as with a pipe, it is written into.
    """
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as stream:
                np.savez(whole := io.BytesIO(), **arrays)
                stream.write(whole.getbuffer())
        else:
            _replace(Path(path).resolve(), arrays)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    except ValueError as error:
        # Ctrl-C can leave an entry of the archive open, and zipfile then complains of that instead.
        if isinstance(error.__context__, KeyboardInterrupt):
            raise error.__context__ from None
        raise


def _replace(destination: Path, arrays: dict[str, Any]) -> None:
    old = destination.stat() if destination.exists() else None
    # Renaming needs no permission on the file, and root may write to any.
    if old and not (old.st_mode & 0o222 and os.access(destination, os.W_OK)):
        raise PermissionError(errno.EACCES, "the file is read-only")
    temporary = destination.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with open(temporary, "xb", opener=partial(os.open, mode=0o600 if old else 0o666)) as file:
            may_replace = old is None or _take_ownership(file.fileno(), old)
            if old and may_replace:
                shutil.copystat(destination, temporary)  # with any access control list
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        if may_replace:
            os.replace(temporary, destination)
        else:
            _overwrite(destination, temporary.read_bytes())
    finally:
        temporary.unlink(missing_ok=True)


def _take_ownership(descriptor: int, old: os.stat_result) -> bool:
    """Give a new file the old one's owner and group, if this user may."""
    new = os.fstat(descriptor)
    try:
        if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
            os.fchown(descriptor, old.st_uid, old.st_gid)
    except OSError:
        return False
    return True


def _overwrite(destination: Path, data: bytes) -> None:
    """Without emptying it first, and in one write, so that Ctrl-C leaves one model or the other."""
    with open(destination, "r+b") as file:
        try:
            file.write(data)
        finally:
            if file.tell():
                file.truncate()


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
