"""A vector of 16 floats as a Numba type.

Numba's own vectoriser gives up on a loop with a rare branch, and rounds differently from one
layout to the next. With explicit vectors, each lane does the same operations in the same order,
so equal pairs get equal bits. LLVM splits the vectors to fit any processor.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
Vector = Any  # exists in compiled code alone


class _Vector(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a helper. It allocates nothing, so it need not count references to arrays."""
    return numba.njit(forceinline=True, _nrt=False, no_cpython_wrapper=True, error_model="numpy")(
        function
    )


def compiled(function: Callable[..., Any]) -> Any:
    """Compile an entry point, and keep the result on disk if some folder can be written."""
    try:
        return numba.njit(nogil=True, error_model="numpy", cache=True)(function)
    except RuntimeError:
        return numba.njit(nogil=True, error_model="numpy")(function)


def workspace(rows: int, columns: int, dtype: np.dtype) -> np.ndarray:
    """Zeros (rows, columns, LANES), with no vector across two cache lines."""
    size = rows * columns * LANES
    memory = np.zeros(size + LANES, dtype)
    skip = -memory.ctypes.data % 64 // memory.itemsize
    return memory[skip : skip + size].reshape(rows, columns, LANES)


def _spread(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(
        first, empty, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
    )


def _llvm(builder: Any, name: str, result: Any, *values: Any, **flags: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(
        builder.module, signature, f"llvm.{name}.v{LANES}f{_bits(values[-1])}"
    )
    return builder.call(function, values, **flags)


def _bits(vector: Any) -> int:
    return 32 if isinstance(vector.type.element, ir.FloatType) else 64


def _lanewise(emit: Callable[..., Any], *kinds: Any, result: Any = None) -> Any:
    """The signature and code of an operation on vectors, with numbers spread over the lanes."""
    vector = next(kind for kind in kinds if isinstance(kind, _Vector))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        spread = [
            value
            if kind == vector
            else _spread(builder, context.cast(builder, value, kind, vector.dtype))
            for kind, value in zip(kinds, values, strict=True)
        ]
        return emit(builder, *spread)

    return (result or vector)(*kinds), generate


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @type_callable(operation)
    def result_type(context: Any) -> Any:
        return lambda a, b: next((kind for kind in (a, b) if isinstance(kind, _Vector)), None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, generate = _lanewise(getattr(ir.IRBuilder, instruction), *signature.args)
        return generate(context, builder, signature, values)

    for pair in [(_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)]:
        lower_builtin(operation, *pair)(lower)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""
    return _lanewise(lambda builder, *v: _llvm(builder, "fmuladd", v[0].type, *v), a, b, c)


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return _lanewise(lambda builder, v: _llvm(builder, "sqrt", v.type, v), a)


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def emit(builder: Any, left: Any, right: Any, yes: Any, no: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", left, right), yes, no)

    return _lanewise(emit, a, b, then, otherwise)


@intrinsic
def any_less(_: Any, a: Any, b: Any) -> Any:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered("<", left, right), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return _lanewise(emit, a, b, result=types.boolean)


@intrinsic
def widen(_: Any, a: Any) -> Any:
    wide = ir.VectorType(ir.DoubleType(), LANES)
    return _lanewise(
        lambda builder, v: v if v.type == wide else builder.fpext(v, wide),
        a,
        result=_Vector(types.float64),
    )


@intrinsic
def lane_sum(_: Any, a: Any) -> Any:
    def emit(builder: Any, v: Any) -> Any:
        element = v.type.element
        return _llvm(builder, "vector.reduce.fadd", element, element(0), v, fastmath=["reassoc"])

    return _lanewise(emit, a, result=a.dtype)


def polynomial(coefficients: Callable[[int], tuple[float, ...]]) -> Any:
    """A compiled function of a vector, with coefficients for the bits of its precision."""

    def emit(builder: Any, v: Any) -> Any:
        *rest, result = (ir.Constant(v.type, [c] * LANES) for c in coefficients(_bits(v)))
        for constant in reversed(rest):
            result = _llvm(builder, "fmuladd", v.type, result, v, constant)
        return result

    return intrinsic(lambda _, a: _lanewise(emit, a))


@intrinsic
def full(_: Any, like: Any, value: Any) -> Any:
    """A vector of `value`, in the dtype of the array `like`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(builder, context.cast(builder, values[1], value, like.dtype))

    return _Vector(like.dtype)(like, value), generate


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    array = context.make_array(kinds[0])(context, builder, values[0])
    indices = [context.cast(builder, values[i], kinds[i], types.intp) for i in (1, 2)]
    indices += [context.get_constant(types.intp, 0)] * (kinds[0].ndim - 2)
    return cgutils.get_item_pointer(context, builder, kinds[0], array, indices)


@intrinsic
def load(_: Any, array: Any, i: Any, j: Any) -> Any:
    """array[i, j] as a vector: the lanes of a 3-D array, or one entry of a 2-D array in all."""
    vector = _Vector(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature.args, values)
        if array.ndim == 2:
            return _spread(builder, builder.load(address))
        pointer = builder.bitcast(address, context.get_value_type(vector).as_pointer())
        return builder.load(pointer, align=4)

    return vector(array, i, j), generate


@intrinsic
def store(_: Any, array: Any, i: Any, j: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature.args, values)
        builder.store(values[3], builder.bitcast(address, values[3].type.as_pointer()), align=4)

    if array.ndim != 3 or array.dtype != vector.dtype:
        return None
    return types.void(array, i, j, vector), generate
