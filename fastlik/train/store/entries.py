"""The model file: an `.npz` with these entries.

format_version      2
fastlik_model       JSON: the arguments of MLP, its likelihood and Ensemble, and what X looked like
centre, scale       the first layer sees (x - centre) * scale
fences              where that is squashed; not in a linear model
{m}.layer.{i}       member m's layer i: a row per input, then the biases
{m}.head.{name}     what its likelihood learned, such as the classes or sigma
{m}.history.{name}

Version 1 had no fences, and no bounds in a Gaussian head.
"""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from fastlik import _core
from fastlik._checks import check_count
from fastlik.likelihoods import ALL
from fastlik.train.categorical import Categorical
from fastlik.train.data.records import Array
from fastlik.train.data.schema import Schema
from fastlik.train.heads import head_type
from fastlik.train.heads.custom import Likelihood
from fastlik.train.heads.elementwise import widest_bounds
from fastlik.train.member import Member
from fastlik.train.settings import BuiltIn, Design, EnsembleOptions
from fastlik.train.store.npz import read_arrays, write_arrays

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Contents:
    design: Design
    ensemble: EnsembleOptions | None
    schema: Schema
    members: list[Member]


BUILT_IN: dict[str, Any] = {Categorical.name: Categorical} | {each.name: each for each in ALL}


def _name(likelihood: Any) -> str:
    is_built_in = isinstance(likelihood, BuiltIn)
    return likelihood.name if is_built_in else f"custom {type(likelihood).__name__}"


def _upgrade(arrays: dict[str, Array]) -> dict[str, Any]:
    """The file's description, once it and the arrays are as the newest version has them."""
    description: dict[str, Any] = json.loads(arrays["fastlik_model"].item())
    if arrays["format_version"].item() == 1:
        description["options"] = {}
        if description["likelihood"] == "heteroscedastic gaussian":
            description |= {"likelihood": "gaussian", "options": {"heteroscedastic": True}}
        for name in [name for name in arrays if name.endswith(".head.shift")]:
            arrays[name.replace("shift", "bounds")] = widest_bounds(arrays[name].size)
    return description


def to_entries(contents: Contents) -> dict[str, Array]:
    design, first = contents.design, contents.members[0]
    description = {
        **vars(design),
        "likelihood": _name(design.likelihood),
        "options": vars(design.likelihood) if isinstance(design.likelihood, BuiltIn) else {},
        "ensemble": contents.ensemble and asdict(contents.ensemble),
        "members": len(contents.members),
        **asdict(contents.schema),
    }
    arrays = {
        "format_version": np.array(FORMAT_VERSION),
        "fastlik_model": np.array(json.dumps(description)),
        "centre": first.network.centre,
        "scale": first.network.scale,
    }
    if first.network.fences is not None:
        arrays["fences"] = first.network.fences
    for m, member in enumerate(contents.members):
        arrays |= {f"{m}.layer.{i}": layer for i, layer in enumerate(member.network.layers())}
        arrays |= {f"{m}.head.{name}": value for name, value in member.head.state().items()}
        arrays |= {f"{m}.history.{name}": np.array(each) for name, each in member.history.items()}
    return arrays


def write(path: str | os.PathLike[str], contents: Contents) -> None:
    arrays = to_entries(contents)
    if any(array.dtype.kind in "OcV" for array in arrays.values()):
        raise TypeError("only real or string labels can be saved: pickle the model instead")
    write_arrays(path, arrays)


def from_entries(arrays: dict[str, Array], likelihood: BuiltIn | Likelihood) -> Contents:
    """Undo `to_entries`, for a pickle."""
    _check_version("the pickle", arrays["format_version"].item())
    return _assemble(arrays, _upgrade(arrays), likelihood)


def _check_version(source: str | os.PathLike[str], version: int) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{source} has model format version {version}, but this fastlik reads up to "
            f"version {FORMAT_VERSION}: upgrade fastlik"
        )


def read(path: str | os.PathLike[str], custom: Likelihood | None) -> Contents:
    with open(path, "rb") as file, _blaming(path):
        arrays = read_arrays(file, required="fastlik_model")
        version = check_count(arrays["format_version"].item(), "its format_version")
        description = _upgrade(arrays) if version <= FORMAT_VERSION else {}
        name = str(description.get("likelihood"))
        is_custom = name.startswith("custom ") or not description
        likelihood = custom if is_custom else BUILT_IN[name](**description["options"])
    _check_version(path, version)
    given = None if custom is None else _name(custom)
    if is_custom and (given != name or not isinstance(custom, Likelihood)):
        raise ValueError(
            f"{path} was fitted with a {name} likelihood{f', not a {given} one' if given else ''}: "
            "open it with fl.load(path, likelihood=...), passing one whose class has that name"
        )
    if custom is not None and custom is not likelihood and custom != likelihood:
        raise ValueError(
            f"{path} has the built-in {name} likelihood, not a {given} one: leave out likelihood="
        )
    with _blaming(path):
        return _assemble(arrays, description, likelihood)


@contextmanager
def _blaming(path: str | os.PathLike[str]) -> Iterator[None]:
    """A damaged file can make zipfile, json or NumPy raise nearly anything. It is all one error."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(
            f"{path} is not a fastlik model file, or is truncated or damaged: {cause}"
        ) from error


def _assemble(arrays: dict[str, Array], description: dict[str, Any], likelihood: Any) -> Contents:
    design = Design.checked(
        likelihood, *(description[key] for key in ("hidden", "activation", "dtype", "seed"))
    )
    columns = description["columns"]
    schema = Schema(
        tuple(check_count(length, "its records' shape") for length in description["shape"]),
        None if columns is None else tuple(map(str, columns)),
    )
    options = description["ensemble"]
    ensemble = None if options is None else EnsembleOptions.checked(**options)
    count = check_count(description["members"], "its number of members")
    if count > (ensemble.size if ensemble else 1):
        raise ValueError(f"it claims {count} members")

    members = [_assemble_member(arrays, f"{m}.", design, schema) for m in range(count)]
    if len({member.network.widths for member in members}) > 1:
        raise ValueError("its members differ in shape")
    return Contents(design, ensemble, schema, members)


def _assemble_member(
    arrays: dict[str, Array], prefix: str, design: Design, schema: Schema
) -> Member:
    def saved(name: str) -> Array:
        return arrays[f"{prefix}head.{name}"]

    head = head_type(design.likelihood).restore(design.likelihood, saved)

    # The network is made only once the file has shown that it holds so many weights.
    widths = (math.prod(schema.shape), *design.hidden, check_count(head.n_outputs, "its outputs"))
    centre, scale = (_numbers(arrays, name, widths[:1], "float64") for name in ("centre", "scale"))
    layers = [
        _numbers(arrays, f"{prefix}layer.{i}", (inputs + 1, outputs), design.dtype)
        for i, (inputs, outputs) in enumerate(pairwise(widths))
    ]
    fences = _numbers(arrays, "fences", (2, widths[0]), "float64") if "fences" in arrays else None
    if fences is not None and (fences[0] > fences[1]).any():
        raise ValueError("its fences are out of order")
    network = _core.Network(widths, design.activation, design.dtype, centre, scale, fences)
    network.set_layers(layers)
    history = {
        name: list(map(float, arrays[f"{prefix}history.{name}"].ravel()))
        for name in ("train", "validation")
    }
    return Member(network, head, history)


def _numbers(arrays: dict[str, Array], name: str, shape: tuple[int, ...], dtype: str) -> Array:
    array = arrays[name]
    if array.shape != shape or array.dtype.name != dtype:
        raise ValueError(f"{name} is {array.dtype} {array.shape}, where {dtype} {shape} belongs")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} is not finite")
    return array.astype(dtype)
