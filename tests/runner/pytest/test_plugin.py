"""What the plugin makes of pytest's reports. Every session is a real process."""

import sys
import time

import pytest

from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

XDIST = ("-p", "xdist.plugin", "-n", "2")
RERUNS = ("-p", "pytest_rerunfailures")
either_way = pytest.mark.parametrize("workers", [(), XDIST], ids=["alone", "xdist"])

EVERY_OUTCOME = """
    import pytest

    @pytest.fixture
    def bad_setup():
        raise OSError("no card")

    @pytest.fixture
    def bad_teardown():
        yield
        raise OSError("card stuck")

    def test_pass(): pass
    def test_fail(): assert 1 + 1 == 3
    def test_setup(bad_setup): pass
    def test_teardown(bad_teardown): pass
    def test_both(bad_teardown): assert not "wrong sum"
    def test_skip(): pytest.skip("needs two cards")

    @pytest.mark.xfail(reason="known")
    def test_xfail(): assert False

    @pytest.mark.xfail
    def test_xpass(): pass

    @pytest.mark.xfail(strict=True)
    def test_strict(): pass
"""


@either_way
def test_each_test_gives_one_result(job, collector, workers):
    job.write(EVERY_OUTCOME)
    done = job.pytest(*workers)
    assert (done.returncode, done.stderr) == (1, "")
    assert dict(collector.outcomes) == {
        "test_pass": "pass",
        "test_fail": "fail",
        "test_setup": "error",
        "test_teardown": "error",
        "test_both": "fail",
        "test_skip": "skip",
        "test_xfail": "xfail",
        "test_xpass": "xpass",
        "test_strict": "fail",
    }
    both = collector.result("test_both")
    assert "wrong sum" in both["message"] and "card stuck" in both["message"]
    assert collector.result("test_skip")["message"] == "needs two cards"
    assert {result.get("worker") for result in collector.results} <= (
        {"gw0", "gw1"} if workers else {None}
    )
    assert [(end["status"], end["results"]) for end in collector.ends] == [("finished", 9)]
    collector.assert_accounted_for()


def test_the_flag_alone_switches_it_on(job, collector):
    job.write("def test_a(): pass")
    job.pytest("--whyred", collector.url, WHYRED_URL="")
    assert collector.outcomes == [("test_a", "pass")]


def test_when_off_it_imports_next_to_nothing(job):
    job.write("""
        import sys
        def test_modules():
            loaded = {name for name in sys.modules if name.startswith(("whyred", "msgspec"))}
            ours = {"whyred", "whyred.clock", "whyred.runner", "whyred.runner.pytest_plugin"}
            assert loaded == ours
        def test_the_fixture_still_works(whyred_record):
            whyred_record.measure("error", 1, 2)
    """)
    done = job.pytest()
    assert done.returncode == 0, done.stdout


def test_when_on_it_imports_nothing_heavy(job, collector):
    job.write("""
        import sys
        def test_modules():
            assert not sys.modules.keys() & {"numpy", "aiohttp", "aiokafka", "click"}
    """)
    assert job.pytest().returncode == 0


def test_collecting_alone_sends_nothing(job, collector):
    job.write("def test_a(): pass")
    assert job.pytest("--collect-only").returncode == 0
    assert collector.events == []


def test_a_result_leaves_while_the_next_test_runs(job, collector):
    job.write("""
        import sys
        def test_first(): pass
        def test_second(): sys.stdin.readline()
    """)
    session = job.start(*job.PYTEST, "-s")
    wait_for(lambda: collector.results)
    assert collector.outcomes == [("test_first", "pass")]
    session.communicate(b"\n")
    assert len(collector.results) == 2


@either_way
def test_a_module_that_cannot_be_imported_is_one_error(job, collector, workers):
    job.write("raise ImportError(f'no driver for {object()}')", "test_bad.py")
    job.write("import pytest; pytest.skip('no card', allow_module_level=True)", "test_absent.py")
    job.pytest(*workers)
    assert collector.outcomes == [("test_absent", "skip"), ("test_bad", "error")]
    assert "no driver" in collector.result("test_bad")["message"]
    collector.assert_accounted_for()


@either_way
def test_a_failed_subtest_is_one_failed_test(job, collector, workers):
    job.write("""
        import pytest, unittest
        def test_fixture(subtests):
            for size in range(3):
                with subtests.test(size=size):
                    assert size != 1
        def test_skips_one(subtests):
            with subtests.test():
                pytest.skip()
        class TestOld(unittest.TestCase):
            def test_method(self):
                for size in range(3):
                    with self.subTest(size=size):
                        self.assertNotEqual(size, 1)
    """)
    job.pytest(*workers)
    expected = [("test_fixture", "fail"), ("test_method", "fail"), ("test_skips_one", "pass")]
    assert collector.outcomes == expected
    assert collector.result("test_method")["suite"] == "test_it.TestOld"


@either_way
def test_reruns_are_attempts(job, collector, workers):
    job.write("""
        tries = []
        def test_flaky():
            tries.append(1)
            assert len(tries) == 2
        def test_broken(): assert False
    """)
    job.pytest(*workers, *RERUNS, "--reruns", "2")
    attempts = [(r["test"], r.get("attempt", 1), r["outcome"]) for r in collector.results]
    assert sorted(attempts) == [
        *[("test_broken", attempt, "fail") for attempt in (1, 2, 3)],
        ("test_flaky", 1, "fail"),
        ("test_flaky", 2, "pass"),
    ]
    assert not any("repeat" in result for result in collector.results)
    assert collector.ends[0]["status"] == "finished"


def test_running_twice_in_one_job_loses_nothing(job, collector):
    job.write("def test_a(): pass")
    job.pytest(WHYRED_RUN="7")
    job.write("def test_a(): pass\ndef test_b(): pass")
    job.pytest(WHYRED_RUN="7")
    repeats = [(result["test"], result.get("repeat", 1)) for result in collector.results]
    assert repeats == [("test_a", 1), ("test_a", 2), ("test_b", 1)]
    assert len({end["producer"] for end in collector.ends}) == 2


def test_sessions_side_by_side_lose_nothing(job, collector):
    job.write("import pytest\n@pytest.mark.parametrize('n', range(50))\ndef test_a(n): pass")
    for session in [job.start(*job.PYTEST, WHYRED_RUN="7") for _ in range(3)]:
        session.communicate()
    assert len(collector.results) == 150
    collector.assert_accounted_for()


def test_running_the_last_failures_again_is_a_retry(job, collector):
    job.write("import os\ndef test_a(): assert os.environ['LUCK']\ndef test_b(): pass")
    job.run(sys.executable, "-m", "pytest", WHYRED_RUN="7", LUCK="")
    job.run(sys.executable, "-m", "pytest", "--lf", WHYRED_RUN="7", LUCK="1")
    retry = collector.results[-1]
    assert (retry["test"], retry["outcome"], retry["attempt"]) == ("test_a", "pass", 2)
    assert "repeat" not in retry


def test_one_test_on_every_worker_is_a_repeat_for_each(job, collector):
    job.write("def test_a(): pass")
    job.pytest(*XDIST, "--dist", "each")
    assert sorted(result.get("repeat", 1) for result in collector.results) == [1, 2]


def test_names_hold_no_addresses_and_fit_the_limit(job, collector):
    job.write("""
        import pytest
        @pytest.mark.parametrize("it", [object(), object(), "0xdeadbeef", "x" * 9000], ids=str)
        def test_a(it): pass
    """)
    job.pytest()
    first, second, constant, long = collector.results
    assert first["test"] == second["test"] == "test_a[<object object at 0x...>]"
    assert (second["repeat"], constant["test"]) == (2, "test_a[0xdeadbeef]")
    assert len(long["test"]) == 8192


@pytest.mark.parametrize(
    "freeze",
    [
        "import freezegun; freezegun.freeze_time('2001-01-01').start()",
        "import time_machine; time_machine.travel(1e9, tick=False).start()",
    ],
)
def test_times_are_true_under_a_frozen_clock(job, collector, freeze):
    job.write(freeze, "conftest.py")
    job.write("import time\ndef test_a(): time.sleep(0.2); assert time.time() < 1.1e9")
    before = time.time()
    assert job.pytest().returncode == 0
    result = collector.result("test_a")
    assert before < result["time"] <= collector.ends[0]["time"] < time.time()
    assert 0.2 <= result["duration"] < time.time() - before


@either_way
def test_cards_are_read_where_the_test_ran(job, collector, workers):
    job.write("""
        import pytest
        @pytest.fixture
        def second_card(monkeypatch): monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
        def test_second(second_card): pass
        def test_both(): pass
    """)
    job.pytest(*workers, NVIDIA_VISIBLE_DEVICES="4,6")
    assert collector.result("test_second")["devices"] == ["6"]
    assert collector.result("test_both")["devices"] == ["4", "6"]


@either_way
def test_measurements_and_labels_reach_their_own_result(job, collector, workers):
    job.write("""
        import numpy as np, whyred
        def test_a(whyred_record):
            whyred_record.label("shape", (2, 3))
            whyred_record.measure("loss", np.float32(0.5), 2)
            out = np.array([1.0, np.nan], np.float16)
            whyred.assert_allclose(out, [1, 2], rtol=0.25)
        def test_b(): pass
    """)
    job.pytest(*workers, WHYRED_LABEL="driver=550")
    assert collector.result("test_a")["labels"] == {"driver": "550", "shape": "(2, 3)"}
    assert collector.result("test_a")["measurements"] == [
        {"name": "loss", "value": 0.5, "limit": 2},
        {"name": "out", "value": "NaN", "limit": 0.25, "dtype": "float16"},
    ]
    assert "measurements" not in collector.result("test_b")


def test_secrets_are_masked_in_messages(job, collector):
    job.write("import os\ndef test_a(): raise OSError('denied: ' + os.environ['HUB_TOKEN'])")
    job.pytest(HUB_TOKEN="hub-0123456789")
    assert collector.result("test_a")["message"].startswith("OSError: denied: ***")
    assert "hub-0123456789" not in str(collector.events)


def test_a_session_that_a_test_starts_is_not_the_jobs(job, collector):
    job.write("def test_inner(): assert False", "inner.py")
    job.write("""
        import subprocess, sys
        def test_outer():
            assert subprocess.run([sys.executable, "-m", "pytest", "inner.py"]).returncode == 1
    """)
    job.pytest()
    assert collector.outcomes == [("test_outer", "pass")]


def test_stopping_at_the_first_failure_does_not_finish_the_run(job, collector):
    job.write("def test_a(): assert False\ndef test_b(): pass")
    job.pytest("-x")
    assert [(end["status"], end["results"]) for end in collector.ends] == [("cancelled", 1)]
