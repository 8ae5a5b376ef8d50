"""The charts' geometry and labels, for any numbers and names."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from whyred.events.times import format_time
from whyred.events.wire import spell_number
from whyred.web.pages import charts


@pytest.mark.parametrize(
    ("failed", "results", "shown"),
    [(7, 25, "28"), (1, 3, "33"), (2, 3, "67"), (1, 999, "<1"), (998, 999, ">99"), (4, 4, "100")],
)
def test_a_cells_figure_is_rounded_but_never_to_none_or_all(failed, results, shown):
    assert charts.whole_percent({"failed": failed, "passed": results - failed}) == shown


@pytest.mark.parametrize(
    "pattern",
    [
        "gpu-runner-production-eu-west-1-pool-{n}",
        "{n}.runners.ci.internal.eu-west-1.example.com",
        "gpu-runner-production-{side}-availability-zone-pool-{n}.ci.internal.example.com",
        "a" * 90 + "{n}" + "b" * 90,
    ],
)
def test_labels_are_short_and_keep_what_differs(pattern):
    names = [pattern.format(n=n, side=("east", "west")[n % 2]) for n in range(120)]
    labels = charts.short_labels(names, 20)
    assert len(set(labels)) == 120
    assert max(map(len, labels)) <= 20
    assert all(str(n) in label for n, label in enumerate(labels))


@given(st.lists(st.text("ab-.…", min_size=1, max_size=30), unique=True), st.integers(3, 12))
def test_any_names_keep_labels_that_differ(names, width):
    labels = charts.short_labels(names, width)
    assert len(set(labels)) == len(names)
    assert all(
        label == name for name, label in zip(names, labels, strict=True) if len(name) <= width
    )


def test_a_suite_is_left_out_unless_it_tells_two_tests_apart():
    suite = "tests.integration.distributed.on_many_ranks."
    names = [("gloo", "test_sum"), ("nccl", "test_sum"), ("nccl", "test_max")]
    tests = [{"suite": suite + module, "test": test} for module, test in names]
    gloo, nccl, alone = charts.short_test_labels(tests, 30)
    assert gloo.endswith("gloo::test_sum")
    assert nccl.endswith("nccl::test_sum")
    assert alone == "test_max"


def readings(pairs):
    return [
        {"time": format_time(place), "value": spell_number(value), "limit": spell_number(limit)}
        for place, (value, limit) in enumerate(pairs)
    ]


@given(st.lists(st.tuples(st.floats(), st.floats()), min_size=1))
def test_any_readings_lie_inside_a_plot_that_has_a_scale(pairs):
    plot = charts.plot(readings(pairs))
    assert all(0 <= point.left <= 100 and 0 <= point.top <= 100 for point in plot.points)
    assert 2 <= len({text for _, text in plot.ticks}) == len(plot.ticks) <= 7


@pytest.mark.parametrize(("worst", "is_logarithmic"), [(0.03, False), (1e6, True)])
def test_one_huge_error_does_not_flatten_the_others(worst, is_logarithmic):
    plot = charts.plot(readings([(0.001, 0.01), (0.01, 0.01), (worst, 0.01)]))
    low, at_limit, over = plot.points
    assert plot.is_logarithmic == is_logarithmic
    assert [each.is_over for each in plot.points] == [False, False, True]
    assert low.top - 10 > at_limit.top > over.top + 10


def test_a_change_has_a_limit_of_its_own_only_where_mainlines_differs():
    early, mainline, same, raised = readings([(1, 2), (1, 2), (1, 2), (1, 4)])
    plot = charts.plot([mainline, *(each | {"change": "7"} for each in (early, same, raised))])
    assert [each.own_limit is not None for each in plot.points] == [False, False, False, True]
    assert [line.limit for line in plot.lines] == [2]
