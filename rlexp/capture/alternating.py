"""Calls two programs in turn, such as a step and an update, with no Python in between."""

import ctypes
from functools import cache, partial
from typing import Any

from torch import Tensor

from rlexp.capture.llvm import compile_module, host, load_code
from rlexp.capture.native import Program

# Each program is `i64 run(ptr table, i64 times, ptr until, ptr board)`, and returns how often it
# ran, or -1. A round that is the last, or is cut short, ends before the second program.
_DRIVER = """
@never = private constant i8 0

define i64 @alternate(ptr %first, ptr %first_table, i64 %first_times,
                      ptr %second, ptr %second_table, i64 %second_times,
                      i64 %most, ptr %until, ptr %board) {
start:
  br label %round
round:
  %before = phi i64 [0, %start], [%done, %go_on]
  %ran = call i64 %first(ptr %first_table, i64 %first_times, ptr %until, ptr null)
  %done = add i64 %before, %ran
  %first_failed = icmp slt i64 %ran, 0
  br i1 %first_failed, label %failed, label %look
look:
  %flag = load i8, ptr %until
  %is_stopped = icmp ne i8 %flag, 0
  %is_last = icmp sge i64 %done, %most
  %is_over = or i1 %is_stopped, %is_last
  br i1 %is_over, label %finished, label %go_on
go_on:
  %also = call i64 %second(ptr %second_table, i64 %second_times, ptr @never, ptr %board)
  %second_failed = icmp slt i64 %also, 0
  br i1 %second_failed, label %failed, label %round
finished:
  ret i64 %done
failed:
  ret i64 -1
}
"""
_ONE_PROGRAM = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
_SIGNATURE = ctypes.CFUNCTYPE(
    ctypes.c_int64, *_ONE_PROGRAM * 2, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p
)
_MOST_TIMED_ROUNDS = 16  # in one call, so that a trial of more or fewer threads stays short


@cache
def _driver() -> tuple[Any, Any]:
    engine = load_code(compile_module(_DRIVER, host()))  # which has to be held
    return _SIGNATURE(engine.get_function_address("alternate")), engine


def alternate(
    first: Program, every: int, second: Program, times: int, rounds: int, until: Tensor
) -> int:
    """Returns how often the first ran. Only the second gets threads."""
    one, other = ((p.engine.get_function_address("run"), p.table) for p in (first, second))
    rounds = rounds if second.threads == 1 else min(rounds, _MOST_TIMED_ROUNDS)
    call = partial(_driver()[0], *one, every, *other, times, rounds * every, until.data_ptr())
    done = second.with_threads(call, lambda done: (done - 1) // every * times)
    if done < 0:
        raise IndexError(max(first.failure(), second.failure(), key=len))
    return done
