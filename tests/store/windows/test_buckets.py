import numpy as np

from whyred.events.times import DAY
from whyred.store.windows.buckets import Buckets, Window


def test_a_past_bucket_takes_late_counts_beyond_what_it_was_narrowed_to():
    window, clock = Window.named("30d"), 100 * DAY
    buckets = Buckets([window])
    for amount in (200, 200, 70_000):
        buckets.add(np.array([90 * DAY] * 2), np.array([0, 2]), clock, amount)
        buckets.expire(clock)
    assert buckets.total(window, clock, 3).tolist() == [70_400, 0, 70_400]
