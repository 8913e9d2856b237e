"""Arrays of vectors and tiles, and compiled code's access to them.

`load(array, i, j)` gives what stands at [i, j]: a number in every lane for a 2-D array, a vector
for a 3-D array, and a tile for a 4-D array. `Rows(i)` in place of i gives a tile of the rows from
i on. Nothing checks bounds, so the callers leave room for tiles that reach past the last row.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic

from mask_torch.kernel.backends.fused_cpu.simd import LANES, VectorType, join, repeat, split

_TILE_ROWS = {32: 4, 64: 2}  # by bits of precision; larger tiles would not stay in registers
MOST_ROWS = max(_TILE_ROWS.values())


class Rows(NamedTuple):
    first: int


Index = int | Rows


def workspace(rows: int, columns: int, dtype: np.dtype) -> np.ndarray:
    """Zeros (rows, columns, LANES)."""
    return aligned((rows, columns, LANES), dtype)


def tile_workspace(rows: int, columns: int, dtype: np.dtype) -> np.ndarray:
    return aligned((rows, columns, _TILE_ROWS[8 * dtype.itemsize], LANES), dtype)


def aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Zeros in which no vector lies across more cache lines than it must."""
    size = math.prod(shape)
    memory = np.zeros(size + LANES, dtype)
    skip = -memory.ctypes.data % 64 // memory.itemsize
    return memory[skip : skip + size].reshape(shape)


def _tile(array: Any) -> VectorType:
    return VectorType(array.dtype, _TILE_ROWS[array.dtype.bitwidth])


@intrinsic
def tile_rows(_: Any, like: Any) -> Any:
    """The rows of a tile in the dtype of the array `like`, as a constant."""
    return types.intp(like), lambda context, *_: context.get_constant(types.intp, _tile(like).rows)


@intrinsic
def zero_tile(_: Any, like: Any) -> Any:
    return _tile(like)(like), lambda context, *_: context.get_constant_null(_tile(like))


@intrinsic
def full(_: Any, like: Any, value: Any) -> Any:
    """A vector of `value`, in the dtype of the array `like`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return repeat(builder, context.cast(builder, values[1], value, like.dtype), 1)

    return VectorType(like.dtype)(like, value), generate


def _content(array: Any, i: Any) -> VectorType:
    assert array.layout == "C"
    tiled = array.ndim == 4 or isinstance(i, types.BaseTuple)
    return _tile(array) if tiled else VectorType(array.dtype)


def _addresses(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """A pointer for each row of what stands at [i, j]."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    columns, rows = builder.extract_value(array.shape, 1), _content(*kinds[:2]).rows
    if isinstance(kinds[1], types.BaseTuple):
        i = context.cast(builder, builder.extract_value(values[1], 0), kinds[1][0], types.intp)
    else:
        i = context.cast(builder, values[1], kinds[1], types.intp)
    place = builder.add(
        builder.mul(i, columns), context.cast(builder, values[2], kinds[2], types.intp)
    )
    data, stride = array.data, columns
    if kinds[0].ndim > 2:
        vector = context.get_value_type(VectorType(kinds[0].dtype))
        data = builder.bitcast(data, vector.as_pointer())
    if kinds[0].ndim == 4:
        place, stride = builder.mul(place, i.type(rows)), i.type(1)
    first = builder.gep(data, [place])
    return [builder.gep(first, [builder.mul(stride, i.type(row))]) for row in range(rows)]


@intrinsic
def load(_: Any, array: Any, i: Any, j: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = _addresses(context, builder, signature.args, values)
        return join(builder, [repeat(builder, builder.load(at, align=4), 1) for at in addresses])

    return _content(array, i)(array, i, j), generate


@intrinsic
def store(_: Any, array: Any, i: Any, j: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = _addresses(context, builder, signature.args, values)
        for row, address in zip(split(builder, values[3]), addresses, strict=True):
            builder.store(row, address, align=4)

    if array.ndim == 2 or vector != _content(array, i):
        return None
    return types.void(array, i, j, vector), generate


def _span(array: Any) -> VectorType:
    return VectorType(array.dtype, _TILE_ROWS[array.dtype.bitwidth] // 2)


@intrinsic
def span_width(_: Any, like: Any) -> Any:
    """The numbers in a span of the dtype of the array `like`, as a constant."""
    width = _span(like).rows * LANES
    return types.intp(like), lambda context, *_: context.get_constant(types.intp, width)


def _span_address(context: Any, builder: Any, kind: Any, values: Any) -> Any:
    array = context.make_array(kind)(context, builder, values[0])
    place = builder.add(builder.mul(values[1], builder.extract_value(array.shape, 1)), values[2])
    pointer = context.get_value_type(_span(kind)).as_pointer()
    return builder.bitcast(builder.gep(array.data, [place]), pointer)


@intrinsic
def load_span(_: Any, array: Any, i: Any, j: Any) -> Any:
    """The numbers of row i of a matrix from column j on: half a tile, wherever it starts."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_span_address(context, builder, array, values), align=4)

    assert array.ndim == 2 and array.layout == "C"
    return _span(array)(array, types.intp, types.intp), generate


@intrinsic
def store_span(_: Any, array: Any, i: Any, j: Any, span: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[3], _span_address(context, builder, array, values), align=4)

    assert array.ndim == 2 and array.layout == "C" and span == _span(array)
    return types.void(array, types.intp, types.intp, span), generate


@intrinsic
def slide(_: Any, array: Any, i: Any, j: Any, tile: Any) -> Any:
    """`tile` moved down a row. The top one comes from array[i, j], and the bottom goes there."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (address,) = _addresses(context, builder, signature.args, values)
        *rows, bottom = builder.load(address, align=4), *split(builder, values[3])
        builder.store(bottom, address, align=4)
        return join(builder, rows)

    return tile(array, i, j, tile), generate


@intrinsic
def store_rows(_: Any, array: Any, tile: Any) -> Any:
    """Put a tile of any height at the start of an array, as a widened one needs."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        builder.store(values[1], builder.bitcast(data, values[1].type.as_pointer()), align=4)

    return types.void(array, tile), generate


@intrinsic
def copy_step(_: Any, values: Any, row: Any, direction: Any, target: Any, place: Any) -> Any:
    """target[place] = values[row, direction], without Numba's checks of each index."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        source = context.make_array(values)(context, builder, given[0])
        sink = context.make_array(target)(context, builder, given[3])
        directions, count = cgutils.unpack_tuple(builder, source.shape)[1:]
        step = builder.add(builder.mul(given[1], directions), given[2])
        start = builder.gep(source.data, [builder.mul(step, count)])
        goal = builder.gep(sink.data, [builder.mul(given[4], count)])
        cgutils.raw_memcpy(builder, goal, start, count, values.dtype.bitwidth // 8)

    assert values.layout == target.layout == "C" and values.dtype == target.dtype
    return types.void(values, types.intp, types.intp, target, types.intp), generate
