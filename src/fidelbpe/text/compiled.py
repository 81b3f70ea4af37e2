"""How the loops over text are compiled, and what they need from Numba beyond its defaults."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils, event
from numba.extending import intrinsic

log = logging.getLogger(__name__)

# The arguments of LLVM's prefetch.
_FOR_WRITING = 1
_KEEP_IN_EVERY_CACHE = 3
_DATA_CACHE = 1


class _CompilingNotice(event.Listener):
    """Says once why a first run is slow. Numba tells it only of the functions that its cache lacks."""

    def __init__(self) -> None:
        self._was_given = False

    def on_start(self, compiling: event.Event) -> None:
        is_ours = compiling.data["dispatcher"].py_func.__module__.startswith("fidelbpe.")
        if is_ours and not self._was_given:
            self._was_given = True
            log.info("Compiling the loops over text. Later runs reuse them, and start sooner.")

    def on_end(self, compiling: event.Event) -> None:
        pass


event.register("numba:compile", _CompilingNotice())


def compiled(function: Callable[..., Any]) -> Any:
    """Compile the function on its first call. Other threads run while it does."""
    return _compile(function, nogil=True)


def hot_loop(function: Callable[..., Any]) -> Any:
    """Like `compiled`, for code that makes no arrays. It counts no references, which would cost more than its work."""
    return _compile(function, nogil=True, _nrt=False)


def hot_helper(function: Callable[..., Any]) -> Any:
    """For a small helper of a `hot_loop`, which is pasted into its callers."""
    return _compile(function, _nrt=False, inline="always")


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    try:
        return njit(function, cache=True, **options)
    except RuntimeError:  # There is no folder that Numba may write its cache to, as in a read-only container.
        return njit(function, **options)


def grown(array: np.ndarray, used: int, more: int) -> np.ndarray:
    """The array, or a larger copy if it lacks room for `more` rows after the first `used`."""
    needed = used + more
    if needed <= len(array):
        return array
    row_shape = array.shape[1:]
    larger = np.zeros((2 * needed, *row_shape), array.dtype)
    larger[:used] = array[:used]
    return larger


# An intrinsic is called as an ordinary function from compiled code. Its body runs while Numba compiles: it gets the
# types of the arguments, and returns a signature and a function that emits the LLVM instructions.


@intrinsic
def prefetch(_typing_context: Any, array: Any, index: Any) -> Any:
    """Ask for array[index] ahead of its use. Counting and merging both spend most of their time on cache misses."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        llvm_prefetch = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        element = _element_pointer(context, builder, signature, arguments)
        address = builder.bitcast(element, cgutils.voidptr_t)
        builder.call(llvm_prefetch, [address, int32(_FOR_WRITING), int32(_KEEP_IN_EVERY_CACHE), int32(_DATA_CACHE)])

    return types.void(array, index), emit


@intrinsic
def eight_bytes(_typing_context: Any, data: Any, index: Any) -> Any:
    """data[index:index + 8] as one number, whatever its alignment."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = _element_pointer(context, builder, signature, arguments)
        address = builder.bitcast(element, ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return types.uint64(data, index), emit


def _element_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit the address of array[index], for an intrinsic that takes those two arguments."""
    array_type, _ = signature.args
    array, index = arguments
    struct_class = context.make_array(array_type)
    array_struct = struct_class(context, builder, array)
    first_element = array_struct.data
    wide_index = builder.sext(index, ir.IntType(64))  # Sign-extend to 64 bits.
    return builder.gep(first_element, [wide_index])  # "Get element pointer": first_element + index.
