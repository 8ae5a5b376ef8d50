"""Kestrel's faults, each with the finding that it should raise. The demo starts at time 0."""

from collections.abc import Callable
from functools import lru_cache
from random import Random
from typing import NamedTuple

from whyred.demo import frames
from whyred.demo.accidents import exited
from whyred.demo.kestrel import PLATFORMS, TESTS, WHEEL_TEST
from whyred.demo.model import Attempt, Fault, SimulatedTest
from whyred.demo.order_faults import Poisoning, Pollution
from whyred.demo.tracebacks import raised_in
from whyred.events.outcomes import JOB_TEST
from whyred.events.times import DAY, HOUR, MINUTE

# No fault strikes before this, so that the stale change was green.
CALM_UNTIL = -8 * DAY
STALE_CHANGE = "4702"
FAILING_CHANGE = "4871"
LOOSENING_CHANGE = "4886"


class Planted(NamedTuple):
    kind: str
    subject: dict[str, str]
    fault: Fault


PLANTED: list[Planted] = []


def strike(attempt: Attempt) -> None:
    if attempt.start > CALM_UNTIL:
        for planted in PLANTED:
            planted.fault(attempt)


def _raises(kind: str, **subject: str) -> Callable[[Fault], Fault]:
    def plant(fault: Fault) -> Fault:
        PLANTED.append(Planted(kind, subject, fault))
        return fault

    return plant


def _scattered(fault: Fault) -> Fault:
    """Let a rare fault strike only one run of each commit.

    Otherwise it would now and then hit several runs of a change, and look like that change's fault.
    """

    def in_one_run(attempt: Attempt) -> None:
        is_unlucky = attempt.machine.platform == _unlucky_platform(attempt.commit.time)
        if is_unlucky and attempt.job_attempt == 1:
            fault(attempt)

    return in_one_run


@lru_cache(maxsize=16)
def _unlucky_platform(commit_time: float) -> str:
    return Random(commit_time).choice(sorted(PLATFORMS))


@_raises("fleet_failing", platform="mi300x")
@raised_in(frames.WEIGHTS, frames.DOWNLOAD)
def _weight_store_down(attempt: Attempt) -> None:
    """It ends as the demo starts, so that a finding is seen to close."""
    if attempt.machine.platform == "mi300x" and -HOUR < attempt.start < 0 and attempt.chance(0.6):
        address = f"192.0.2.{attempt.rng.randrange(10, 14)}"
        refused = f"weights.example.org ({address}:443): [Errno 111] Connection refused"
        attempt.fail(f"ConnectionError: {refused}", "error")


@_raises("host_failing", host="cuda-04")
@raised_in(frames.LAUNCH)
def _driver_mismatch(attempt: Attempt) -> None:
    if attempt.machine.name == "cuda-04" and attempt.start > -9 * HOUR and attempt.chance(0.2):
        attempt.fail("RuntimeError: CUDA error 803: unsupported display driver / CUDA driver pair")


@_raises("device_failing", host="npu-02", device="5")
@raised_in(frames.SYNCHRONIZE)
def _bad_memory(attempt: Attempt) -> None:
    on_card = (attempt.machine.name, attempt.card) == ("npu-02", 5)
    if on_card and attempt.start > -12 * HOUR and attempt.chance(0.7):
        address = attempt.rng.getrandbits(44)
        attempt.fail(
            f"RuntimeError: error 507054: uncorrectable HBM ECC error at {address:#x}\n"
            f"Stream {attempt.rng.randrange(2, 9)}, task {attempt.rng.randrange(100, 9000)}. "
            "Kernels run asynchronously, so this may come from an earlier call."
        )


@_raises("host_slow", host="rocm-03")
def _throttling(attempt: Attempt) -> None:
    if attempt.machine.name == "rocm-03" and attempt.start > -20 * HOUR:
        attempt.duration *= 2.2


@_raises("change_failing", change=FAILING_CHANGE)
@raised_in(frames.LAYOUT)
def _wrong_layout(attempt: Attempt) -> None:
    if attempt.commit.change == FAILING_CHANGE and attempt.test.name.startswith("test_conv"):
        side = attempt.rng.choice((8, 14, 28, 56))
        strides = (64 * side * side, side * side, side, 1)
        attempt.fail(f"ValueError: expected channels-last input, got strides {strides}")


@_raises("test_broken", **TESTS["expert_ffn"].subject, platform="ascend-910b")
@raised_in()
def _bad_merge(attempt: Attempt) -> None:
    affected = attempt.test == TESTS["expert_ffn"] and attempt.machine.platform == "ascend-910b"
    if affected and attempt.commit.mainline_time > -5 * HOUR:
        wrong, worst = attempt.rng.randrange(3900, 4097), attempt.rng.uniform(1, 4)
        attempt.fail(
            "AssertionError: the tensors are not close\n\n"
            f"Elements that differ: {wrong} of 8192 ({wrong / 8192:.1%})\n"
            f"Largest difference: {worst:.4f} at (3, {attempt.rng.randrange(512, 1024)}), "
            "where 0.01 is allowed"
        )


@_raises("job_broken", job="wheel-h100")
def _missing_header(attempt: Attempt) -> None:
    if attempt.test == WHEEL_TEST and attempt.commit.mainline_time > -4 * HOUR:
        attempt.test = SimulatedTest("", JOB_TEST, 0)
        step = attempt.rng.randrange(200, 220)
        tail = (
            f"[{step}/640] Building CUDA object csrc/moe/balance.cu.o\n"
            f"[{step + 1}/640] Building CUDA object csrc/moe/permute.cu.o\n"
            "FAILED: csrc/moe/permute.cu.o\n"
            "nvcc -Iinclude -O3 -arch=sm_90 -c csrc/moe/permute.cu -o csrc/moe/permute.cu.o\n"
            "csrc/moe/permute.cu:9:10: fatal error: kestrel/router.h: No such file or directory\n"
            '    9 | #include "kestrel/router.h"\n'
            "      |          ^~~~~~~~~~~~~~~~~~\n"
            "compilation terminated.\nninja: build stopped: subcommand failed."
        )
        attempt.fail(exited(1, tail), "error")


@_raises("test_flaky", **TESTS["async_save"].subject)
@raised_in(frames.READ_SHARD)
def _race(attempt: Attempt) -> None:
    if attempt.test == TESTS["async_save"] and attempt.chance(0.08):
        folder = f"/tmp/ckpt-{attempt.rng.getrandbits(32):08x}"
        shard = f"{folder}/shard-{attempt.rng.randrange(8)}.bin"
        attempt.fail(f"FileNotFoundError: [Errno 2] No such file or directory: '{shard}'")


@_raises("test_flaky", **TESTS["all_to_all"].subject)
@raised_in(frames.PROCESS_GROUP, frames.RENDEZVOUS)
@_scattered
def _late_rank(attempt: Attempt) -> None:
    """No retry follows an error in a fixture, so this one costs whole runs."""
    if attempt.test == TESTS["all_to_all"] and attempt.chance(0.09):
        joined, port = attempt.rng.randrange(1, 4), attempt.rng.randrange(29_500, 30_000)
        late = f"only {joined} of 4 ranks joined the group at port {port}"
        attempt.fail(f"kestrel.dist.RendezvousError: {late}", "error")


@_raises("test_crashing", **TESTS["dynamic_shapes"].subject)
@_scattered
def _segfault(attempt: Attempt) -> None:
    affected = attempt.test == TESTS["dynamic_shapes"] and attempt.commit.mainline_time > -DAY
    if affected and attempt.chance(0.3):
        test = f"{attempt.test.path}::{attempt.test.name}"
        attempt.fail(f"worker 'gw{attempt.card}' crashed while running '{test}'", "crash")


@_raises("test_slow", **TESTS["fusion"].subject)
def _lost_cache(attempt: Attempt) -> None:
    if attempt.test == TESTS["fusion"] and attempt.commit.mainline_time > -10 * HOUR:
        attempt.duration *= 3.5


@_raises("tolerance_tight", **TESTS["flash_backward"].subject, measurement="grad_q")
def _creeping_error(attempt: Attempt) -> None:
    if attempt.test == TESTS["flash_backward"]:
        progress = 1 + (attempt.commit.mainline_time + 30 * MINUTE) / (5 * DAY)
        attempt.measurements[0].value *= 1 + 1.55 * min(max(progress, 0), 1)


@_raises(
    "tolerance_loosened",
    **TESTS["layer_norm"].subject,
    measurement="max_relative_error",
    change=LOOSENING_CHANGE,
)
def _one_limit_for_all(attempt: Attempt) -> None:
    """The change needs a wider limit for bfloat16, and gives it to float32 too."""
    if attempt.test == TESTS["layer_norm"] and attempt.commit.change == LOOSENING_CHANGE:
        bfloat16, float32 = attempt.measurements
        bfloat16.value *= 3
        bfloat16.limit = float32.limit = 0.02


_LEAKED_DTYPE = Pollution(
    first=TESTS["default_dtype"],
    victim=TESTS["round_trip"],
    message="AssertionError: restored dtype is bfloat16, expected float32\n"
    "assert kestrel.bfloat16 == kestrel.float32",
)
_raises("order_dependent", **TESTS["round_trip"].subject, after=TESTS["default_dtype"].name)(
    raised_in()(_LEAKED_DTYPE)
)
_BAD_ACCESS = Poisoning(
    first=TESTS["allocator_stress"],
    rate=0.13,
    message="RuntimeError: illegal memory access in kernel compact_blocks",
    aftermath="RuntimeError: the device is in an error state and must be reset",
    outcome="error",
)
_raises("card_poisoned", **TESTS["allocator_stress"].subject)(
    raised_in(frames.DEVICE, frames.SYNCHRONIZE)(_scattered(_BAD_ACCESS))
)
