"""Light fields kept as arrays: NumPy (.npy and .npz), HDF5, and MATLAB v5 and v7.3."""

import contextlib
import dataclasses
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
import scipy.io
from jaxtyping import Float
from scipy.io.matlab import MatReadError

from fcm_jax.errors import InputError
from fcm_jax.files.samples import Depth, Samples, check_size, refuse_lfs_pointer
from fcm_jax.lightfield.options import Grid
from fcm_jax.lightfield.types import LightField, ReadOptions

ARRAY_SUFFIXES = frozenset({".npy", ".npz", ".mat", ".h5", ".hdf5"})

_AXIS_NAMES = {"u": "view row", "v": "view column", "n": "view", "y": "y", "x": "x", "c": "channel"}
# Likeliest first.
_AXIS_ORDERS = {
    5: ("uvyxc", "yxuvc", "uvcyx", "cuvyx", "yxcuv", "cyxuv"),
    4: ("nyxc", "ncyx", "uvyx", "yxuv", "yxcn"),
    3: ("yxc", "cyx", "nyx"),
    2: ("yx",),
}
_KNOWN_NAMES = ("lf", "lightfield", "light_field", "hr_sai_y")
_MATLAB_NUMBERS = ("double", "single", "int", "uint", "logical")
_DAMAGE = (
    *(OSError, ValueError, EOFError, LookupError, TypeError, RuntimeError),
    *(zlib.error, zipfile.BadZipFile, MatReadError),
)
_BLOCK_BYTES = 1 << 24


@dataclasses.dataclass(frozen=True)
class StoredArray:
    """An array's content. One with no view axes is a single picture, whatever that shows."""

    light_field: LightField
    has_views: bool
    samples: Depth
    note: str


@dataclasses.dataclass(frozen=True)
class _Variable:
    """An array that may still be on disk. MATLAB's HDF5 files list its axes backwards."""

    name: str
    data: Any
    backwards: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape[:: -1 if self.backwards else 1]


def read_array(path: Path, grid: Grid | None, options: ReadOptions) -> StoredArray:
    """Reads the light field in an array file, whatever the order of its axes."""
    with _open_variable(path) as variable:
        return _convert(variable, path, grid, options)


def read_values(path: Path) -> np.ndarray:
    """The array in a file, as the program that saved it had it."""
    with _open_variable(path) as variable:
        return np.array(variable.data).T if variable.backwards else np.array(variable.data)


@contextlib.contextmanager
def _open_variable(path: Path) -> Iterator[_Variable]:
    try:
        refuse_lfs_pointer(path)
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                _check_shape(path, _npy_header(file)[0])
            yield _Variable("array", np.lib.format.open_memmap(path, mode="r"))
        elif path.suffix.lower() == ".npz":
            yield _load_npz(path)
        elif path.suffix.lower() == ".mat" and not h5py.is_hdf5(path):
            yield _load_matlab5(path)
        else:
            with h5py.File(path, "r") as file:
                yield _find_dataset(file, path)
    except (InputError, PermissionError):
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{path}: it is truncated, damaged or not an array of numbers ({error}). "
            "Copy or export it again."
        ) from error


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
    return read(file)


def _load_npz(path: Path) -> _Variable:
    with zipfile.ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        headers = {name: _npy_header(archive.open(f"{name}.npy")) for name in names}
        name = _choose({n: h[0] for n, h in headers.items() if h[2].kind in "buif"}, path)
        return _Variable(name, np.lib.format.read_array(archive.open(f"{name}.npy")))


def _load_matlab5(path: Path) -> _Variable:
    with path.open("rb") as file:
        listed = scipy.io.whosmat(file)
        shapes = {name: shape for name, shape, kind in listed if kind.startswith(_MATLAB_NUMBERS)}
        name = _choose(shapes, path)
        # MATLAB stores the last axis slowest, so backwards is the order of memory.
        return _Variable(
            name, scipy.io.loadmat(file, variable_names=[name])[name].T, backwards=True
        )


def _find_dataset(file: h5py.File, path: Path) -> _Variable:
    shapes = {}

    def visit(name: str, node: Any) -> None:
        # Samples kept in other files are not followed: a scene is the file that was named.
        is_own = isinstance(node, h5py.Dataset) and not (node.external or node.is_virtual)
        if is_own and node.shape and node.dtype.kind in "buif" and not name.startswith("#"):
            shapes[name] = node.shape

    file.visititems(visit)
    name = _choose(shapes, path)
    data = file[name]
    if name == "Hr_SAI_y" and shapes.get("Sr_SAI_cbcr") == (2, *data.shape):
        return _Variable(name, _from_ycbcr(data, file["Sr_SAI_cbcr"]), backwards=True)
    order = _axis_order(data.shape, None)
    # `h5write` leaves no mark but the order, and BasicLFSR's Python scripts copy that order.
    unmarked = order == "cyxuv" or "_SAI_" in name
    is_matlab = "MATLAB_class" in data.attrs or (path.suffix.lower() == ".mat" and order != "uvyxc")
    return _Variable(name, data, backwards=is_matlab or unmarked)


def _from_ycbcr(luma: h5py.Dataset, chroma: h5py.Dataset) -> Float[np.ndarray, "3 W H"]:
    """BasicLFSR's planes, in the studio range of ITU-R BT.601, as RGB."""
    rgb = np.empty((3, *luma.shape), np.float32)
    grey = (luma[()] - 16 / 255) * (255 / 219)
    blue, red = (chroma[()] - 128 / 255) * (255 / 224)
    rgb[0] = grey + 1.402 * red
    rgb[1] = grey - 0.344136 * blue - 0.714136 * red
    rgb[2] = grey + 1.772 * blue
    return rgb


def _choose(shapes: Mapping[str, tuple[int, ...]], path: Path) -> str:
    """The variable named as light fields are, else the largest. It must not be too large."""
    sizes = {
        name: math.prod(shape)
        for name, shape in shapes.items()
        if len(shape) >= 2 and sorted(shape)[-2] > 1
    }
    if not sizes:
        raise InputError(f"{path}: it holds no array of pixels. Save the pixels as a plain array.")
    named = [name for name in sizes if name.rpartition("/")[2].lower() in _KNOWN_NAMES]
    names = named or [name for name in sizes if sizes[name] == max(sizes.values())]
    if len(names) > 1:
        raise InputError(
            f"{path}: {names[0]!r} and {names[1]!r} could each be the array to read. "
            "Save one to a file, or name the light field `LF`."
        )
    _check_shape(path, shapes[names[0]])
    return names[0]


def _check_shape(path: Path, shape: tuple[int, ...]) -> None:
    sides = list(shape)
    channels = [side for side in sides if 0 < side <= 4]
    if channels and len(sides) > 2:
        sides.remove(max(channels))
    check_size(path, *sides)


def _axis_order(shape: tuple[int, ...], grid: Grid | None) -> str | None:
    """The likeliest order in which channels are few and views are fewer than pixels."""

    def doubts(order: str) -> tuple[bool, ...]:
        size = dict(zip(order, shape, strict=True))
        views = (size.get("u", 1), size.get("v", 1))
        if "n" in size:
            views = grid or (math.isqrt(size["n"]),) * 2
        return (
            max(views) > min(size["y"], size["x"]) or min(size["y"], size["x"]) <= 4,
            math.prod(views) != size.get("n", math.prod(views)) and order != "nyxc",
            "u" in size and grid not in (None, views),
            size.get("c") == 2,
        )

    orders = _AXIS_ORDERS.get(len(shape), ())
    possible = [order for order in orders if "c" not in order or shape[order.index("c")] <= 4]
    return min(possible, key=doubts, default=None)


def _convert(
    variable: _Variable, path: Path, grid: Grid | None, options: ReadOptions
) -> StoredArray:
    shape, dtype = variable.shape, variable.data.dtype
    order = _axis_order(shape, grid)
    if order is None or dtype.kind not in "uif":
        raise InputError(
            f"{path}: an array of {dtype} with shape {shape} is no light field. "
            "Save numbers as (view row, view column, y, x, channel)."
        )
    size = dict(zip(order, shape, strict=True))
    views = _grid_of(size, path, grid)
    stored_order = order[::-1] if variable.backwards else order
    scale = max(block.scale(path, options) for _, block in _blocks(variable.data, stored_order))
    light_field = np.empty((*views, size["y"], size["x"], 3), np.uint8)
    target = light_field.reshape(1, -1, *light_field.shape[2:]) if "n" in order else light_field
    for where, block in _blocks(variable.data, stored_order):
        target[where] = block.to_rgb8(scale)
    axes = ", ".join(_AXIS_NAMES[axis] for axis in order)
    note = f"{variable.name!r} has shape {shape}, read as ({axes})"
    has_views = "u" in order or "n" in order
    return StoredArray(light_field, has_views, scale.describe(dtype), note)


def _grid_of(size: Mapping[str, int], path: Path, grid: Grid | None) -> Grid:
    if "u" in size:
        return size["u"], size["v"]
    count = size.get("n", 1)
    rows, columns = grid if grid and "n" in size else (math.isqrt(count),) * 2
    if rows * columns != count:
        raise InputError(
            f"{path}: it lists {count} views, which do not fill a {rows}x{columns} grid. "
            "Give their grid as --grid ROWSxCOLUMNS."
        )
    return rows, columns


def _blocks(data: Any, order: str) -> Iterator[tuple[tuple[slice, ...], Samples]]:
    """Pieces in the order (u, v, y, x, channel), each with its place in the light field."""
    order = order.replace("n", "v")
    axis = 1 if order[0] == "c" else 0
    step = max(1, _BLOCK_BYTES * data.shape[axis] // (data.size * data.dtype.itemsize))
    if chunks := getattr(data, "chunks", None):  # a compressed chunk is unpacked whole
        step = math.ceil(step / chunks[axis]) * chunks[axis]
    absent = "".join(name for name in "uvyxc" if name not in order)
    for start in range(0, data.shape[axis], step):
        part = slice(start, start + step)
        block = np.asarray(data[(slice(None),) * axis + (part,)])
        block = block.reshape(block.shape + (1,) * len(absent))
        samples = Samples(block.transpose([(order + absent).index(name) for name in "uvyxc"]))
        yield tuple(part if name == order[axis] else slice(None) for name in "uvyx"), samples
