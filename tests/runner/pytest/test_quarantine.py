import pytest

pytestmark = pytest.mark.slow

TESTS = """
    import os, pytest

    @pytest.fixture
    def bad_setup(): raise OSError

    def test_flaky(): assert not "lucky"
    def test_setup(bad_setup): pass
    def test_subtest(subtests):
        with subtests.test(): assert False
    def test_mended(): pass
    def test_other(): assert not os.environ.get("BREAK")
"""
QUARANTINED = ("test_flaky", "test_setup", "test_subtest", "test_mended", "test_crash")


@pytest.fixture(autouse=True)
def _quarantine(job, collector):
    job.write(TESTS)
    tests = [{"suite": "test_it", "test": test, "variant": ""} for test in QUARANTINED]
    tests.append({"suite": "test_it", "test": "test_other", "variant": "bf16"})
    collector.answers["/api/v1/quarantine"] = {"tests": tests}


@pytest.mark.parametrize("workers", [(), ("-p", "xdist.plugin", "-n", "2")], ids=["alone", "xdist"])
def test_the_job_passes_and_the_server_hears_the_truth(job, collector, workers):
    done = job.pytest("--whyred-quarantine", *workers)
    assert done.returncode == 0, done.stdout
    assert dict(collector.outcomes) == {
        "test_flaky": "fail",
        "test_setup": "error",
        "test_subtest": "fail",
        "test_mended": "pass",
        "test_other": "pass",
    }
    assert "lucky" in collector.result("test_flaky")["message"]


def test_a_quarantined_test_may_even_kill_its_worker(job, collector):
    job.write("import os\ndef test_crash(): os._exit(1)")
    assert job.pytest("-p", "xdist.plugin", "-n", "1", WHYRED_QUARANTINE="1").returncode == 0
    assert collector.outcomes == [("test_crash", "crash")]


def test_a_test_that_is_quarantined_in_another_variant_still_fails_the_job(job):
    done = job.pytest(WHYRED_QUARANTINE="1", BREAK="1")
    assert done.returncode == 1
    assert "1 failed" in done.stdout


def test_it_is_off_unless_asked_for(job):
    assert job.pytest().returncode == 1


def test_with_no_list_nothing_is_excused(job, collector):
    collector.answers.clear()
    done = job.pytest("--whyred-quarantine")
    assert done.returncode == 1
    assert "no test was quarantined" in done.stderr
