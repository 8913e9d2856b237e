"""Vectors of 16 floats, and tiles of a few such vectors, as Numba types.

Numba's own vectoriser gives up on a loop with a rare branch, and rounds differently from one
layout to the next. With explicit vectors, each lane does the same operations in the same order,
so equal pairs get equal bits. LLVM splits the vectors to fit any processor.

A cell is one long chain of dependent operations. The rows of a tile give the processor several
chains to overlap. A number or a vector that meets a tile is repeated to fill it.
"""

import hashlib
import logging
import operator
from collections.abc import Callable, Iterable
from functools import cache, partial, reduce
from importlib.resources import files
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, event, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
Vector = Any  # exists in compiled code alone


class VectorType(types.Type):
    def __init__(self, dtype: types.Float, rows: int = 1) -> None:
        self.dtype, self.rows = dtype, rows
        super().__init__(name=f"Vector({dtype}, {rows})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES * kind.rows))


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a helper. It allocates nothing, so it need not count references to arrays."""
    return numba.njit(forceinline=True, _nrt=False, no_cpython_wrapper=True, error_model="numpy")(
        function
    )


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Compile an entry point, and keep the result on disk if some folder can be written."""
    # Numba watches only this function's own file, and names the cache files after the function.
    function.__qualname__ += f"_{_source_digest()}"
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return numba.njit(**options, cache=True)(function)
    except RuntimeError:
        return numba.njit(**options)(function)


# For entry points that allocate nothing, and for those whose sums may be reordered too.
compiled_loop = partial(compiled, _nrt=False)
reordered_loop = partial(compiled_loop, fastmath={"reassoc", "contract"})


class _Announcer(event.Listener):
    """Says once why a first run is slow. Loading a loop from the cache raises no event."""

    said = False

    def on_start(self, compilation: event.Event) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("mask_torch.") and not self.said:
            self.said = True
            logging.getLogger("mask_torch").info(
                "Compiling the loops that this job needs, which takes some seconds. Later runs "
                "reuse them."
            )

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())


@cache
def _source_digest() -> str:
    """A hash of every file whose code or constants can end up in the machine code."""
    sources = [path for path in files(__package__).iterdir() if path.name.endswith(".py")]
    sources.append(files("mask_torch.kernel") / "polynomials.py")
    content = b"".join(path.read_bytes() for path in sorted(sources, key=lambda path: path.name))
    return hashlib.sha256(content).hexdigest()[:12]


def pick(builder: Any, lanes: Iterable[int], vector: Any, other: Any = None) -> Any:
    """Some lanes of `vector` followed by `other`."""
    chosen = list(lanes)
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(chosen)), chosen)
    return builder.shuffle_vector(vector, vector if other is None else other, mask)


def repeat(builder: Any, value: Any, rows: int) -> Any:
    if not isinstance(value.type, ir.VectorType):
        empty = ir.Constant(ir.VectorType(value.type, 1), ir.Undefined)
        value = builder.insert_element(empty, value, ir.IntType(32)(0))
    count = value.type.count
    if count == rows * LANES:
        return value
    return pick(builder, (lane % count for lane in range(rows * LANES)), value)


def split(builder: Any, tile: Any) -> list[Any]:
    firsts = range(0, tile.type.count, LANES)
    return [pick(builder, range(first, first + LANES), tile) for first in firsts]


def join(builder: Any, rows: list[Any]) -> Any:
    if len(rows) == 1:
        return rows[0]
    upper, lower = join(builder, rows[: len(rows) // 2]), join(builder, rows[len(rows) // 2 :])
    return pick(builder, range(len(rows) * LANES), upper, lower)


def _llvm(builder: Any, name: str, result: Any, *values: Any, **flags: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    name = f"llvm.{name}.v{values[-1].type.count}f{_bits(values[-1])}"
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, values, **flags)


def _bits(vector: Any) -> int:
    return 32 if isinstance(vector.type.element, ir.FloatType) else 64


def _largest(*kinds: Any) -> Any:
    vectors = [kind for kind in kinds if isinstance(kind, VectorType)]
    return max(vectors, key=lambda kind: kind.rows, default=None)


def _lanewise(emit: Callable[..., Any], *kinds: Any, result: Any = None) -> Any:
    """The signature and code of an operation on numbers, vectors and tiles."""
    vector = _largest(*kinds)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cast = [
            value if _largest(kind) else context.cast(builder, value, kind, vector.dtype)
            for kind, value in zip(kinds, values, strict=True)
        ]
        return emit(builder, *(repeat(builder, value, vector.rows) for value in cast))

    return (result or vector)(*kinds), generate


def _define(operation: Callable[..., Any], instruction: str) -> None:
    type_callable(operation)(lambda context: lambda a, b: _largest(a, b))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, generate = _lanewise(getattr(ir.IRBuilder, instruction), *signature.args)
        return generate(context, builder, signature, values)

    for pair in [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]:
        lower_builtin(operation, *pair)(lower)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
type_callable(operator.neg)(lambda context: lambda a: _largest(a))
lower_builtin(operator.neg, VectorType)(lambda _, builder, __, values: builder.fneg(values[0]))


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""
    return _lanewise(lambda builder, *v: _llvm(builder, "fmuladd", v[0].type, *v), a, b, c)


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return _lanewise(lambda builder, v: _llvm(builder, "sqrt", v.type, v), a)


@intrinsic
def absolute(_: Any, a: Any) -> Any:
    return _lanewise(lambda builder, v: _llvm(builder, "fabs", v.type, v), a)


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def emit(builder: Any, left: Any, right: Any, yes: Any, no: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", left, right), yes, no)

    return _lanewise(emit, a, b, then, otherwise)


@intrinsic
def any_less(_: Any, a: Any, b: Any) -> Any:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered("<", left, right), ir.IntType(left.type.count))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return _lanewise(emit, a, b, result=types.boolean)


@intrinsic
def rarely(_: Any, condition: Any) -> Any:
    """The condition itself. It tells LLVM not to spend registers on the branch."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bit = values[0].type
        expect = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(bit, [bit, bit]), "llvm.expect.i1"
        )
        return builder.call(expect, [values[0], bit(0)])

    return types.boolean(types.boolean), generate


@intrinsic
def widen(_: Any, a: Any) -> Any:
    wide = ir.VectorType(ir.DoubleType(), LANES * a.rows)
    return _lanewise(
        lambda builder, v: v if v.type == wide else builder.fpext(v, wide),
        a,
        result=VectorType(types.float64, a.rows),
    )


@intrinsic
def row_sum(_: Any, tile: Any) -> Any:
    def emit(builder: Any, v: Any) -> Any:
        return reduce(builder.fadd, split(builder, v))

    return _lanewise(emit, tile, result=VectorType(tile.dtype))


@intrinsic
def row_min(_: Any, tile: Any) -> Any:
    def emit(builder: Any, v: Any) -> Any:
        return reduce(
            lambda a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b), split(builder, v)
        )

    return _lanewise(emit, tile, result=VectorType(tile.dtype))


@intrinsic
def lane_sum(_: Any, a: Any) -> Any:
    def emit(builder: Any, v: Any) -> Any:
        element = v.type.element
        return _llvm(builder, "vector.reduce.fadd", element, element(0), v, fastmath=["reassoc"])

    return _lanewise(emit, a, result=a.dtype)


def polynomial(coefficients: Callable[[int], tuple[float, ...]]) -> Any:
    """A compiled function of a vector, with coefficients for the bits of its precision."""

    def emit(builder: Any, v: Any) -> Any:
        *rest, result = (ir.Constant(v.type, [c] * v.type.count) for c in coefficients(_bits(v)))
        for constant in reversed(rest):
            result = _llvm(builder, "fmuladd", v.type, result, v, constant)
        return result

    return intrinsic(lambda _, a: _lanewise(emit, a))
