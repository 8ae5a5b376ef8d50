"""Which encoding a file is read in, and what the user is told about it."""

import gzip

import pytest

from tests.support.reading import Pipe, Read, read
from whyred.readers.compression import CHUNK_BYTES
from whyred.readers.decoding import parse_encoding
from whyred.readers.reading import read_stream

CHINESE = ["测试加法", "矩阵乘法", "卷积前向", "用户登录失败"]
# Bytes of ASCII before the names: none, up to the end of the first read, and far beyond it.
PADDINGS = [0, *range(CHUNK_BYTES - 112, CHUNK_BYTES - 92), 3 * CHUNK_BYTES]


def table(*names):
    return "test,status\n" + "".join(f"{name},pass\n" for name in names)


def junit(declared, *names, padding=0):
    declaration = f'<?xml version="1.0" encoding="{declared}"?>' if declared else ""
    cases = "".join(f'<testcase name="{name}"/>' for name in names)
    return f"{declaration}<testsuite><!-- {'x' * padding} -->{cases}</testsuite>"


def said(found):
    return "\n".join(map(str, found.problems))


@pytest.mark.parametrize(
    ("declared", "saved", "name", "warning"),
    [
        ("UTF-8", "utf-8", "test_größe", ""),
        ("ISO-8859-1", "latin-1", "test_größe", ""),
        ("GBK", "gbk", "测试", ""),
        ("Shift_JIS", "shift_jis", "表示", ""),
        ("ISO-2022-JP", "iso2022_jp", "表示", ""),
        ("UTF-16", "utf-8", "test_größe", ""),
        ("UTF-8", "utf-16", "test_größe", ""),
        ("ISO-8859-1", "utf-8-sig", "test_größe", ""),
        ("ISO-8859-1", "utf-8", "test_größe", "declares iso8859-1, but is UTF-8"),
        ("UTF-8", "cp1252", "test_größe", "read as windows-1252"),
        ("", "gbk", "".join(CHINESE), "read as gb18030"),
        ("klingon", "utf-8", "test_größe", "'klingon', which is not known"),
    ],
)
def test_xml_reads_the_same_wherever_its_first_accent_lies(declared, saved, name, warning):
    for padding in PADDINGS:
        found = read(junit(declared, name, padding=padding).encode(saved))
        assert found.column("test") == [name]
        assert found.severities == (["warning"] if warning else [])
        assert warning in said(found)
        assert ("--encoding" in said(found)) == bool(warning)


@pytest.mark.parametrize("declared", ["idna", "punycode", "undefined"])
def test_a_declared_encoding_that_cannot_be_used_is_an_error(declared):
    found = read(junit(declared, "größe"))
    assert said(found) == (
        f"error: input: the XML declares the encoding '{declared}', "
        "which is not an encoding of files: give --encoding"
    )
    assert found.column("test") == ["größe"]
    assert not read(junit(declared, "größe"), encoding="utf-8").problems


@pytest.mark.parametrize(
    ("saved", "names", "taken"),
    [
        ("gbk", CHINESE, "gb18030"),
        ("cp932", ["行列の積を計算する", "ユーザー登録に失敗", "画面を表示する"], "cp932"),
        ("cp949", ["덧셈 테스트", "사용자 등록 실패", "행렬 곱셈"], "cp949"),
        ("cp950", ["測試加法", "矩陣乘法", "使用者註冊失敗"], "cp950"),
        ("cp1251", ["проверка сложения", "умножение матриц"], "cp1251"),
        *(
            ("cp1252", [name], "windows-1252")
            for name in ("café", "año", "5µs at 20°C", "äöüÄÖÜß", "“€5”", "—" * 20)
        ),
    ],
)
@pytest.mark.parametrize("size", [3, CHUNK_BYTES])
def test_a_table_in_a_code_page_is_read_and_the_guess_is_named(saved, names, taken, size):
    data = table(*["plain"] * 100, *names).encode(saved)
    found = Read.of(read_stream(Pipe(data, size), "input"))
    assert found.column("test")[100:] == names
    assert found.severities == ["warning"]
    assert f"read as {taken}: give --encoding" in said(found)
    given = read(data, encoding=saved)
    assert (given.column("run", "test"), given.problems) == (found.column("run", "test"), [])


@pytest.mark.parametrize("gap", [0, 2 * CHUNK_BYTES])
@pytest.mark.parametrize("stray_first", [True, False])
def test_a_stray_byte_in_a_utf8_log_changes_no_other_line(stray_first, gap):
    parts = [b"ok - caf\xe9\n", b"# noise\n" * (gap // 8), "ok - 测试加法 größe\n".encode()]
    data = b"1..2\n" + b"".join(parts if stray_first else reversed(parts))
    found = read(data)
    assert sorted(found.column("test")) == ["café", "测试加法 größe"]
    assert found.severities == ["warning"]
    stray = data.index(b"\xe9")
    assert f"the first at offset {stray}," in said(found)


def test_bytes_that_the_given_encoding_lacks_are_replaced_with_a_warning():
    found = read(table("café").encode("cp1252"), encoding="utf-8")
    assert (found.column("test"), found.severities) == (["caf\ufffd"], ["warning"])


def test_the_option_overrules_a_declaration_but_not_a_byte_order_mark():
    data = junit("ISO-8859-1", "测试").encode("gbk")
    assert read(data, encoding="gbk").column("test") == ["测试"]
    for saved in ("utf-8-sig", "utf-16", "utf-32"):
        assert read(table("测试").encode(saved), encoding="gbk").column("test") == ["测试"]


def test_utf16_can_be_given_for_text_that_does_not_show_it():
    data = ("结果\n" + table("测试")).encode("utf-16-le")
    assert read(data, encoding=parse_encoding("UTF-16")).column("test") == ["测试"]


def test_a_codec_that_gives_up_is_an_error():
    found = read(table("\x1b.J\x1bNa"), encoding="iso2022_jp_2")
    assert found.severities == ["error"]
    assert "iso2022_jp_2" in said(found)


def test_a_log_that_starts_with_zeros_is_not_taken_for_utf32():
    assert read("\0" * 100 + "\n1..1\nok 1 - größe\n").column("test") == ["größe"]


@pytest.mark.parametrize(
    ("data", "run"),
    [
        (table("größe").encode(), "97020811b1be24b0"),
        (table("größe").encode("utf-8-sig"), "97020811b1be24b0"),
        (table("größe").encode("utf-16"), "97020811b1be24b0"),
        (table("größe").encode("utf-16-be"), "97020811b1be24b0"),
        (table("größe").encode("cp1252"), "41933e4b7e98e2ae"),
        (f"# {''.join(CHINESE)}\n1..1\nok 1 - a\n".encode("gbk"), "e5b50ebd79f8e727"),
        (junit("GBK", "测试").encode("gbk"), "04774f05585920da"),
        (junit("ISO-8859-1", "größe").encode("latin-1"), "864d6ee029dac930"),
        (junit("ISO-8859-1", "größe").encode(), "864d6ee029dac930"),
        (junit("UTF-8", "größe").encode("cp1252"), "c4185ec3f14b718b"),
    ],
    ids=range(10),
)
def test_a_file_names_the_run_that_it_did_in_the_first_release(data, run):
    """Otherwise a file that is sent again after an upgrade would count twice."""
    assert read(data).column("run") == [run]
    assert Read.of(read_stream(Pipe(gzip.compress(data), 5), "input")).column("run") == [run]
