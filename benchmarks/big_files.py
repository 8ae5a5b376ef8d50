"""Peak memory and speed of `whyred convert` on very large files, and the cost of reading events.

    python -m benchmarks.big_files [--scale 0.1]

Each file has about a million tests with their output. Every test has a name of its own, which is
the worst case for numbering repeats.
Exits with 1 if a count is wrong or memory passes the limit. Needs Linux or macOS.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tools.stack import WHYRED
from whyred.events.wire import decode_lines
from whyred.readers.reading import read_paths

MEMORY_LIMIT_MB = 200
FAILS_EVERY = 50
TRACEBACK = "    result = kernel(left, right)\n" * 12 + "E   AssertionError: off by 0.02\n"
OUTPUT = "INFO compiler: built matmul_float16 for card 3; " + "tile=128x64 stages=4 " * 8
STAMP = "2025-03-04T09:15:00.0000000Z"


def console_test(number: int) -> str:
    verdict = "FAILED" if number % FAILS_EVERY == 0 else "PASSED"
    node = f"tests/ops/test_kernels_{number % 500}.py::TestKernel::test_forward[float16-{number}]"
    lines = [node, *[OUTPUT] * 3, f"[gw{number % 8}]\x1b[36m [ 50%] \x1b[0m{verdict} {node}"]
    return "".join(f"{STAMP} {line} \n" for line in lines)


def junit_test(number: int) -> str:
    failure = f"<failure>{TRACEBACK}</failure>" if number % FAILS_EVERY == 0 else ""
    return (
        f'<testcase classname="tests.ops.test_kernels_{number % 500}.TestKernel" '
        f'name="test_forward[float16-{number}]" time="0.012">{failure}'
        f"<system-out>{OUTPUT}</system-out><system-err>{OUTPUT[:100]}</system-err></testcase>\n"
    )


def event_line(number: int) -> str:
    return (
        f'{{"project":"shop","run":"{number // 1000}","host":"rig-{number % 12}",'
        f'"suite":"kernels","test":"test_{number % 1000}","outcome":"pass","duration":0.012,'
        f'"time":{1741079700 + number},"devices":["3"],"branch":"main","commit":"c0ffee"}}\n'
    )


class Shape(NamedTuple):
    name: str
    megabytes: int
    start: str
    test: Callable[[int], str]
    end: str


BIG_FILES = (
    Shape("pytest log", 1000, "", console_test, ""),
    Shape("JUnit XML", 500, '<testsuite name="pytest">\n', junit_test, "</testsuite>\n"),
)
EVENTS = Shape("events", 50, "", event_line, "")


def write(path: Path, shape: Shape, scale: float) -> int:
    tests = size = 0
    with path.open("w") as file:
        file.write(shape.start)
        while size < shape.megabytes * scale * 1e6:
            size += file.write(shape.test(tests))
            tests += 1
        file.write(shape.end)
    return tests


def convert(path: Path) -> tuple[int, float, float]:
    """The events printed, the peak resident megabytes and the CPU seconds."""
    command = [*WHYRED, "convert", str(path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        assert child.stdout
        events = sum(chunk.count(b"\n") for chunk in iter(partial(child.stdout.read, 2**20), b""))
        _, _, usage = os.wait4(child.pid, 0)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return events, peak_bytes / 1e6, usage.ru_utime + usage.ru_stime


def cpu_seconds(work: Callable[[], object]) -> float:
    """The least of five runs."""
    times = []
    for _ in range(5):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def validate_only(path: Path) -> None:
    with path.open("rb") as file:
        while lines := file.readlines(2**18):
            decode_lines(lines, time.time())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="of the files' sizes")
    scale = parser.parse_args().scale
    met = True
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input")
        for shape in BIG_FILES:
            tests = write(path, shape, scale)
            events, peak, seconds = convert(path)
            met &= events == tests and peak < MEMORY_LIMIT_MB
            print(
                f"{shape.name}: {path.stat().st_size / 1e6:,.0f} MB, {events:,} of {tests:,} "
                f"results, peak {peak:.0f} MB, {seconds:.0f} CPU s",
                flush=True,
            )
        count = write(path, EVENTS, scale)
        floor = cpu_seconds(partial(validate_only, path))
        reading = cpu_seconds(lambda: deque(read_paths([path]), maxlen=0))
        print(
            f"events: {reading / count * 1e6:.2f} us each, "
            f"{reading / floor:.2f} times the cost of validating their lines"
        )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
