"""How the loops over text are compiled, and what they need from Numba beyond its defaults."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic


def _compiler(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    def compile_on_first_call(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # There is no folder that Numba may write its cache to, as in a read-only container.
            return njit(**options)(function)

    return compile_on_first_call


compiled = _compiler(nogil=True)
# For code that makes no arrays. Reference counts on its arguments would cost more than its work.
hot_loop = _compiler(nogil=True, _nrt=False)
# For small helpers, which are pasted into their callers.
hot_helper = _compiler(_nrt=False, inline="always")


def grown(array: np.ndarray, used: int, more: int) -> np.ndarray:
    """The array, or a larger copy if it lacks room for `more` rows after the first `used`."""
    if used + more <= len(array):
        return array
    larger = np.zeros((2 * (used + more), *array.shape[1:]), array.dtype)
    larger[:used] = array[:used]
    return larger


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(data, [builder.sext(arguments[1], ir.IntType(64))])


@intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Ask for array[index] ahead of its use. Counting and merging are both bound by cache misses."""

    def emit(context: Any, builder: Any, *call: Any) -> None:
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = builder.bitcast(_address(context, builder, *call), cgutils.voidptr_t)
        builder.call(function, [address, flag(1), flag(3), flag(1)])

    return types.void(array, index), emit


@intrinsic
def eight_bytes(_typing: Any, data: Any, index: Any) -> Any:
    """data[index:index + 8] as one number, whatever its alignment."""

    def emit(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(builder.bitcast(_address(context, builder, *call), ir.IntType(64).as_pointer()), align=1)

    return types.uint64(data, index), emit
