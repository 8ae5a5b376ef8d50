import asyncio
import random
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest
from freezegun import freeze_time

from whyred import retry as module
from whyred.retry import Retry, RetryPolicy, parse_retry_after


@pytest.fixture
def pauses(monkeypatch):
    """The sleeps so far. They take no real time, and only they move the clock."""
    slept = []
    monkeypatch.setattr(module, "clock", SimpleNamespace(now=lambda: sum(slept)))
    monkeypatch.setattr(module, "time", SimpleNamespace(sleep=slept.append))
    return slept


def give_up(retry, retry_after=None):
    while retry.wait(retry_after):
        pass


def test_pauses_double_up_to_the_longest_and_jitter_takes_up_to_half(pauses):
    give_up(Retry(RetryPolicy(tries=7, first_pause=1, longest_pause=8)))
    shares = [pause / full for pause, full in zip(pauses, [1, 2, 4, 8, 8, 8], strict=True)]
    assert all(0.5 <= share <= 1 for share in shares)
    assert len(set(shares)) == 6


def test_no_try_starts_after_the_deadline(pauses):
    give_up(Retry(RetryPolicy.steady(1, seconds=20)))
    assert 19 <= sum(pauses) <= 20


@pytest.mark.parametrize(("retry_after", "least", "most"), [(None, 3, 4), (0, 29, 30)])
def test_a_server_that_does_not_answer_is_given_up_sooner(pauses, retry_after, least, most):
    give_up(Retry(RetryPolicy.steady(1, 30)._replace(unreachable_seconds=3)), retry_after)
    assert least <= sum(pauses) <= most


def test_retry_after_is_waited_for_unless_it_ends_past_the_deadline(pauses):
    give_up(Retry(RetryPolicy(seconds=60)), retry_after=25)
    assert pauses == [25, 25]


def test_a_restart_renews_the_deadline_and_a_reset_only_the_pause(pauses):
    retry = Retry(RetryPolicy(seconds=100, tries=5, first_pause=1))
    give_up(retry)
    retry.reset_backoff()
    assert (retry.next_pause() <= 1, retry.seconds_left < 93, retry.wait()) == (True, True, False)
    retry.restart()
    assert (retry.seconds_left, retry.wait()) == (pytest.approx(100), True)


async def test_an_async_wait_lets_other_tasks_run():
    retry, other = Retry(RetryPolicy(tries=2, first_pause=0.001)), asyncio.Event()
    asyncio.get_running_loop().call_soon(other.set)
    assert (await retry.wait_async(), other.is_set()) == (True, True)
    assert not await retry.wait_async()


def test_a_frozen_clock_does_not_stop_the_deadline():
    with freeze_time("2001-01-01"):
        retry = Retry(RetryPolicy.steady(0.01, seconds=0.05))
        assert not all(retry.wait() for _ in range(100))


def test_a_seeded_generator_is_left_alone():
    before = random.getstate()
    Retry(RetryPolicy()).next_pause()
    assert random.getstate() == before


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("1.5", 1.5), ("", 0), ("soon", 0), ("-3", 0), ("nan", 0), (formatdate(0), 0)],
)
def test_retry_after_as_a_number_or_as_nothing(header, seconds):
    assert parse_retry_after(header) == seconds


def test_retry_after_as_a_date():
    assert 3000 < parse_retry_after(formatdate(time.time() + 3600)) < 3700
