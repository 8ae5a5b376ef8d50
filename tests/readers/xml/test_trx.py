"""TRX reports."""

from tests.support.reading import WRITTEN, read_files
from whyred.events.times import parse_time


def test_trx():
    found = read_files(WRITTEN / "report.trx")
    assert found.column("suite", "test", "outcome", "duration") == [
        ("Shop.CartTests", "Größe", "pass", 62.5),
        ("Shop.CartTests", "Totals (1)", "pass", 0.001),
        ("Shop.CartTests", "Totals (2)", "fail", 0.002),
        ("Shop.VanTests", "Ships", "skip", None),
        ("Shop.VanTests", "Waits", "timeout", None),
    ]
    assert found.only("Totals (2)").message == "total is off\nat Totals()"
    assert found.column("host", "time")[0] == ("WIN-RIG", parse_time("2025-03-04T09:15:00Z"))
