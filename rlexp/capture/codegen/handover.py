"""The native code by which threads share out a kernel.

The leader posts a job, cut into pieces, and then takes pieces like any helper. So it waits only for
a piece that a helper has begun, never for a helper that is asleep or has no core. Whoever has to
wait spins for a moment, and then sleeps on a lock.
"""

import ctypes

from rlexp.capture.codegen.cpu import CPU

MOST_THREADS = 16
_PIECES_EACH = 4
_LINE = 128  # bytes; what different threads write lies this far apart
_SPINS = 4_000  # about 0.1 ms


class Seat(ctypes.Structure):
    _fields_ = [
        ("asleep", ctypes.c_int64),
        ("lock", ctypes.c_void_p),  # held, but for when its thread is to wake
        ("job", ctypes.c_int64),  # its number << 16 | threads << 8 | pieces; -1 says to leave
        ("_", ctypes.c_byte * (_LINE - 24)),
    ]


class Board(ctypes.Structure):
    """All that the threads share."""

    _fields_ = [
        ("share", ctypes.c_void_p),  # the function that a program calls
        ("acquire", ctypes.c_void_p),
        ("release", ctypes.c_void_p),
        ("threads", ctypes.c_int64),  # how many may work, with the leader
        ("jobs", ctypes.c_int64),  # so far
        ("kernel", ctypes.c_void_p),
        ("table", ctypes.c_void_p),
        ("steps", ctypes.c_int64),
        ("_", ctypes.c_byte * _LINE),
        ("done", ctypes.c_int64),  # pieces
        ("failed", ctypes.c_int64),
        ("__", ctypes.c_byte * _LINE),
        ("seats", Seat * MOST_THREADS),
        ("claims", ctypes.c_byte * (_LINE * MOST_THREADS * _PIECES_EACH)),  # each one's last job
    ]


_FIELDS = "\n".join(
    f"%{name} = getelementptr i8, ptr %board, i64 {getattr(Board, name).offset}"
    for name, *_ in Board._fields_
)
_TEXT = """
{declarations}
declare i64 @llvm.smin.i64(i64, i64)

; Returns the word, once it is no longer %old.
define internal i64 @await(ptr %board, i64 %thread, ptr %word, i64 %old) nounwind {{
start:
    {fields}
    %asleep = getelementptr [{line} x i8], ptr %seats, i64 %thread
    %lock.at = getelementptr i8, ptr %asleep, i64 8
    br label %spin
spin:
    %spins = phi i64 [0, %start], [%spun, %pause], [0, %sleep]
    %now = load atomic i64, ptr %word acquire, align 8
    %same = icmp eq i64 %now, %old
    br i1 %same, label %pause, label %changed
changed:
    ret i64 %now
pause:
    {pause}
    %spun = add i64 %spins, 1
    %patient = icmp slt i64 %spun, {spins}
    br i1 %patient, label %spin, label %tired
tired:
    store atomic i64 1, ptr %asleep seq_cst, align 8
    %last = load atomic i64, ptr %word seq_cst, align 8
    %still = icmp eq i64 %last, %old
    br i1 %still, label %sleep, label %late
late:
    %was = atomicrmw xchg ptr %asleep, i64 0 seq_cst
    %woken = icmp eq i64 %was, 0  ; then the lock is being released, and has to be taken again
    br i1 %woken, label %sleep, label %awake
awake:
    ret i64 %last
sleep:
    %lock = load ptr, ptr %lock.at
    %take = load ptr, ptr %acquire
    call i32 %take(ptr %lock, i32 1)
    br label %spin
}}

define internal void @wake(ptr %board, i64 %thread) nounwind {{
    {fields}
    %asleep = getelementptr [{line} x i8], ptr %seats, i64 %thread
    %seems = load atomic i64, ptr %asleep seq_cst, align 8
    %awake = icmp eq i64 %seems, 0
    br i1 %awake, label %end, label %claim
claim:
    %was = atomicrmw xchg ptr %asleep, i64 0 seq_cst
    %rose = icmp eq i64 %was, 0
    br i1 %rose, label %end, label %ring
ring:
    %lock.at = getelementptr i8, ptr %asleep, i64 8
    %lock = load ptr, ptr %lock.at
    %give = load ptr, ptr %release
    call void %give(ptr %lock)
    br label %end
end:
    ret void
}}

define void @post(ptr %board, i64 %thread, i64 %posted) nounwind {{
    {fields}
    %job = getelementptr [{line} x i8], ptr %seats, i64 %thread, i64 16
    store atomic i64 %posted, ptr %job seq_cst, align 8
    call void @wake(ptr %board, i64 %thread)
    ret void
}}

; A thread takes its own stretch of the pieces, and then what is left of the others', from the end.
; One that is late finds every piece claimed, and so reads nothing of a job that is over.
define internal void @work(ptr %board, i64 %thread, i64 %posted) nounwind {{
start:
    {fields}
    %pieces = and i64 %posted, 255
    %shifted = lshr i64 %posted, 8
    %workers = and i64 %shifted, 255
    %before = mul i64 %thread, %pieces
    %first = udiv i64 %before, %workers
    %through = add i64 %before, %pieces
    %beyond = udiv i64 %through, %workers
    %own = sub i64 %beyond, %first
    br label %pick
pick:
    %turn = phi i64 [0, %start], [%turns, %next]
    %forward = add i64 %first, %turn
    %top = add i64 %beyond, %pieces
    %turns = add i64 %turn, 1
    %back = sub i64 %top, %turns
    %backward = urem i64 %back, %pieces
    %is.own = icmp ult i64 %turn, %own
    %piece = select i1 %is.own, i64 %forward, i64 %backward
    %claim = getelementptr [{line} x i8], ptr %claims, i64 %piece
    %seen = load atomic i64, ptr %claim monotonic, align 8
    %free = icmp slt i64 %seen, %posted
    br i1 %free, label %try, label %next
try:
    %swap = cmpxchg ptr %claim, i64 %seen, i64 %posted acq_rel monotonic
    %mine = extractvalue {{i64, i1}} %swap, 1
    br i1 %mine, label %run, label %next
run:
    %function = load ptr, ptr %kernel
    %addresses = load ptr, ptr %table
    %count = load i64, ptr %steps
    %low = mul i64 %piece, %count
    %high = add i64 %low, %count
    %from = udiv i64 %low, %pieces
    %to = udiv i64 %high, %pieces
    %valid = call i1 %function(ptr %addresses, i64 %from, i64 %to, i64 %thread)
    br i1 %valid, label %report, label %fail
fail:
    store atomic i64 1, ptr %failed monotonic, align 8
    br label %report
report:
    atomicrmw add ptr %done, i64 1 seq_cst
    br label %next
next:
    %more = icmp ult i64 %turns, %pieces
    br i1 %more, label %pick, label %end
end:
    ret void
}}

; Runs the %count steps of a kernel's loop, in at most %most pieces.
define i1 @lead(ptr %board, ptr %function, ptr %addresses, i64 %count, i64 %most) nounwind {{
start:
    {fields}
    %allowed = load i64, ptr %threads
    %workers = call i64 @llvm.smin.i64(i64 %allowed, i64 %most)
    %each.most = udiv i64 %most, %workers
    %each = call i64 @llvm.smin.i64(i64 %each.most, i64 {pieces_each})
    %pieces = mul i64 %each, %workers
    store ptr %function, ptr %kernel
    store ptr %addresses, ptr %table
    store i64 %count, ptr %steps
    store atomic i64 0, ptr %done monotonic, align 8
    store atomic i64 0, ptr %failed monotonic, align 8
    %previous = load i64, ptr %jobs
    %serial = add i64 %previous, 1
    store i64 %serial, ptr %jobs
    %number = shl i64 %serial, 16
    %shifted = shl i64 %workers, 8
    %sizes = or i64 %shifted, %pieces
    %posted = or i64 %number, %sizes
    br label %call
call:
    %helper = phi i64 [1, %start], [%following, %call]
    call void @post(ptr %board, i64 %helper, i64 %posted)
    %following = add i64 %helper, 1
    %more = icmp ult i64 %following, %workers
    br i1 %more, label %call, label %join
join:
    call void @work(ptr %board, i64 0, i64 %posted)
    br label %wait
wait:
    %known = phi i64 [-1, %join], [%finished, %wait]
    %finished = call i64 @await(ptr %board, i64 0, ptr %done, i64 %known)
    %all = icmp eq i64 %finished, %pieces
    br i1 %all, label %end, label %wait
end:
    %failures = load atomic i64, ptr %failed monotonic, align 8
    %valid = icmp eq i64 %failures, 0
    ret i1 %valid
}}

define void @help(ptr %board, i64 %thread) nounwind {{
start:
    {flush}
    {fields}
    %job = getelementptr [{line} x i8], ptr %seats, i64 %thread, i64 16
    br label %wait
wait:
    %known = phi i64 [0, %start], [%posted, %run]
    %posted = call i64 @await(ptr %board, i64 %thread, ptr %job, i64 %known)
    %leave = icmp slt i64 %posted, 0
    br i1 %leave, label %end, label %run
run:
    call void @work(ptr %board, i64 %thread, i64 %posted)
    call void @wake(ptr %board, i64 0)
    br label %wait
end:
    {restore}
    ret void
}}
"""


def write_handover(cpu: CPU) -> str:
    sizes = {"line": _LINE, "spins": _SPINS, "pieces_each": _PIECES_EACH}
    return _TEXT.format(fields=_FIELDS, **sizes, **cpu.dialect._asdict())
