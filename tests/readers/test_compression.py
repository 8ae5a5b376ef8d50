"""Files in gzip: whole, in members, cut short, damaged and too large."""

import gzip
import io
import zlib

import pytest

from tests.support.reading import Growing, Pipe, Read, read
from whyred.events.errors import TooLargeError
from whyred.readers.reading import read_stream

NAMES = [f"t{n}" for n in range(20_000)]
TABLE = ("test,status\n" + "".join(f"{name},pass\n" for name in NAMES)).encode()
WHOLE = gzip.compress(TABLE)


@pytest.mark.parametrize("size", [1, 2, 3, 7, 2**16])
def test_members_and_padding_read_as_one_wherever_a_pipes_reads_end(size):
    data = b"".join(gzip.compress(part) + b"\0" * 5 for part in (b"test,sta", b"", b"tus\na,pass"))
    found = Read.of(read_stream(Pipe(data, size), "input"))
    assert (found.outcomes, found.problems) == ([("a", "pass")], [])


@pytest.mark.parametrize(
    ("data", "least", "reason"),
    [
        (WHOLE[: len(WHOLE) // 2], 9000, "cut short"),
        (WHOLE[:-3], len(NAMES), "cut short"),
        (WHOLE[:-8] + bytes(8), len(NAMES), "damaged"),
        (WHOLE + b"not gzip", len(NAMES), "damaged"),
        (WHOLE + WHOLE[:10] + b"\xff" * 20, len(NAMES), "damaged"),
    ],
    ids=["cut", "cut in the trailer", "wrong checksum", "more after it", "bad second member"],
)
def test_the_whole_rows_before_a_fault_are_kept(data, least, reason):
    found = read(data)
    assert len(found.events) >= least
    assert found.column("test") == NAMES[: len(found.events)]
    (problem,) = found.problems
    assert problem.cut
    assert f"the gzip data is {reason}" in problem.message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_cut_within_a_character_is_not_blamed_on_the_encoding(encoding):
    found = read(gzip.compress("test,status\na,pass\n测".encode(encoding)[:-1])[:-8])
    assert found.column("test") == ["a"]
    assert [problem.cut for problem in found.problems] == [True]


def test_the_size_limit_counts_bytes_after_gzip_and_stops_early():
    body = io.BytesIO(gzip.compress(b" " * 2**20) * 1000)
    with pytest.raises(TooLargeError):
        list(read_stream(body, "body", max_bytes=2**20))
    assert body.tell() < len(body.getvalue())


def test_a_growing_file_yields_what_has_been_flushed():
    writer = zlib.compressobj(wbits=31)
    data = writer.compress(b"test,status\nadds,pass\n") + writer.flush(zlib.Z_SYNC_FLUSH)
    assert next(read_stream(Growing(data[:5], None, data[5:]), "log", live=True)).test == "adds"
