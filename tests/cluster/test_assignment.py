from hypothesis import given
from hypothesis import strategies as st

from whyred.cluster.assignment import assign_partitions

holdings = st.dictionaries(st.sampled_from("abcde"), st.sets(st.integers(0, 30)), min_size=1)


@given(st.integers(1, 24), holdings)
def test_each_partition_has_one_worker_and_the_first_few_are_spread_evenly(partitions, held):
    dealt = assign_partitions(partitions, held)
    assert sorted(p for hand in dealt.values() for p in hand) == list(range(partitions))
    for few in range(partitions + 1):
        shares = [sum(p < few for p in hand) for hand in dealt.values()]
        assert max(shares) - min(shares) <= 1


@given(st.integers(1, 24), holdings)
def test_nothing_moves_while_the_workers_stay_the_same(partitions, held):
    dealt = assign_partitions(partitions, held)
    assert assign_partitions(partitions, dealt) == dealt


def test_a_third_worker_takes_only_its_share():
    held = assign_partitions(6, {"a": [], "b": []})
    dealt = assign_partitions(6, held | {"c": []})
    assert [dealt[worker] < held[worker] for worker in "ab"] == [True, True]
