"""Ways in which CI really fails, where the error or a dead job decides the blame."""

import pytest

from tests.support.ci import CI, HOSTS, TESTS
from whyred.settings import Settings
from whyred.settings.judge import Judging, KnownError

ONE, TWO, THREE = TESTS[:1], TESTS[:2], TESTS[:3]
RACE = "java.util.concurrent.TimeoutException: no leader after {n} ms"
BUG = "AttributeError: 'Tensor' object has no attribute 'rank'"
OTHER_BUG = "ZeroDivisionError: float division by zero"
NO_HEADER = (
    "[3/90] Building ops.o\nops.cc:4:10: fatal error: tile.h: No such file\nninja: build stopped"
)


def each(tests, message):
    return dict.fromkeys(tests, message)


def with_a_flake():
    ci = CI()
    for _ in range(5):
        ci.merge(1, each(ONE, RACE), retried=True)
        ci.merge(7)
    return ci


@pytest.mark.parametrize(("message", "gate"), [(RACE, "pass"), (BUG, "fail"), ("", "fail")])
def test_a_flaky_test_is_excused_only_with_its_own_error(message, gate):
    ci = with_a_flake()
    assert ci.gate(ci.run(each(ONE, message), change="1")) == gate


@pytest.mark.parametrize(("message", "gate"), [(BUG, "pass"), (OTHER_BUG, "fail")])
def test_a_broken_test_is_excused_only_with_mainlines_error(message, gate):
    ci = CI()
    ci.merge(6, each(ONE, BUG))
    assert ci.gate(ci.run(each(ONE, message), change="1")) == gate


def test_a_stack_of_changes_with_one_bug_does_not_break_mainline():
    ci = CI()
    runs = [ci.run(each(ONE, BUG), change=str(change)) for change in range(1, 9)]
    assert {ci.gate(run) for run in runs} == {"fail"}
    assert "test_broken" not in ci.kinds("all")


def test_a_revert_and_a_reland_are_two_breakages():
    ci = CI()
    for _ in range(2):
        ci.merge(5, each(ONE, BUG))
        ci.merge(25)
    findings = ci.findings("all")
    assert {(each["kind"], each["closed_reason"]) for each in findings} == {
        ("test_broken", "recovered")
    }
    first_bad = sorted(each["evidence"]["first_bad"] for each in findings)
    assert first_bad == ["v1.0-nightly-21", "v1.0-nightly-51"]
    assert all(f"commit {each['evidence']['first_bad']}," in each["summary"] for each in findings)
    assert {each["error"] for each in findings} == {BUG}


@pytest.mark.parametrize(
    "message",
    [
        "java.io.IOException: There is not enough space on the disk",
        "write /home/ci/.cache/go-build/{n}: no space left on device",
        "RuntimeError: Failed to initialize NVML: Driver/library version mismatch",
        "RuntimeError: HIP error: uncorrectable ECC error encountered",
        "RuntimeError: ACL stream synchronize failed, error code:507054",
    ],
)
def test_a_machines_error_asks_for_a_rerun_at_once_and_pages_nobody(message):
    ci = CI()
    run = ci.run(each(TWO, message), change="1")
    assert (ci.causes(run), ci.gate(run), ci.kinds()) == ({"host"}, "rerun", [])
    assert all("its error suggests" in failure["reason"] for failure in ci.failures(run))


def test_the_same_error_is_the_changes_once_it_follows_it():
    ci, full = CI(), each(TWO, "OSError: [Errno 28] No space left on device")
    runs = [ci.run(full, change="1") for _ in range(3)]
    assert [ci.causes(run) for run in runs] == [{"change"}] * 3
    assert ci.kinds() == ["change_failing"]


def test_an_error_from_the_settings_is_known():
    own = KnownError(match=r"pump \d+ stalled", suggests="host", name="a cooling fault")
    fails = each(TWO, "RigError: Pump {n} stalled")
    plain, told = CI(), CI(settings=Settings(judge=Judging(known_errors=(own,))))
    assert plain.gate(plain.run(fails, change="1")) == "fail"
    run = told.run(fails, change="1")
    assert told.gate(run) == "rerun"
    assert "a cooling fault" in told.failures(run)[0]["reason"]


def test_confidence_grows_with_the_evidence():
    ci, confidences = CI(), []
    for _ in range(2):
        (failure,) = ci.failures(ci.run(each(ONE, "the sum is off by {n}"), change="1"))
        confidences.append(failure["confidence"])
    assert 0.5 < confidences[0] < confidences[1] <= 1


def test_a_commit_that_does_not_compile_breaks_that_job_until_it_starts_again():
    ci = CI()
    for _ in range(5):
        ci.merge(1, job="docs")
        ci.die(NO_HEADER)
        ci.deliver()
    (finding,) = ci.findings()
    assert (finding["kind"], finding["job"], finding["branch"]) == ("job_broken", "unit", "main")
    assert finding["error"] == "ops.cc:4:10: fatal error: tile.h: No such file"
    untested = ci.die(NO_HEADER, change="1")
    assert (ci.causes(untested), ci.gate(untested)) == ({"broken"}, "fail")
    ci.merge(5, job="docs")
    assert ci.kinds() == ["job_broken"]
    ci.merge(3)
    assert [each["closed_reason"] for each in ci.findings("all")] == ["recovered"]


def test_a_change_that_does_not_compile_is_to_blame():
    ci = CI()
    run = ci.die(NO_HEADER, change="1")
    assert (ci.causes(run), ci.gate(run)) == ({"change"}, "fail")


def test_a_module_that_fails_to_import_recovers_when_its_tests_run():
    ci = CI(0)
    ci.merge(10, suite="tests.test_ops")
    module = "tests.test_ops"
    ci.merge(6, {module: "ImportError: cannot import name 'tile'"}, tests=["test_9", module])
    assert [(each["kind"], each["test"]) for each in ci.findings()] == [("test_broken", module)]
    ci.merge(3, suite="tests.test_ops")
    assert ci.kinds() == []


def test_spot_instances_that_are_taken_back_raise_nothing():
    ci = CI()
    for _ in range(8):
        ci.die("The runner has received a shutdown signal.")
        ci.merge(11)
        ci.deliver()
    assert ci.kinds("all") == []


def test_a_dependency_that_is_withdrawn_is_an_outage():
    ci = CI()
    for change in range(1, 8):
        run = ci.die("ERROR: No matching distribution found for tiles==2.1", change=str(change))
        ci.deliver()
    assert (ci.kinds(), ci.causes(run), ci.gate(run)) == (["fleet_failing"], {"fleet"}, "rerun")


def test_an_expired_certificate_is_an_outage_of_the_tests_that_need_it():
    ci, expired = CI(), each(THREE, "SSLError: certificate has expired (_ssl.c:{n})")
    for change in range(1, 7):
        run = ci.run(expired, change=str(change))
        ci.deliver()
    (finding,) = ci.findings()
    assert (finding["kind"], finding["signature"]) == (
        "fleet_failing",
        ci.failures(run)[0]["signature"],
    )
    assert ci.gate(run) == "rerun"
    assert ci.gate(ci.run(expired | {TESTS[9]: BUG}, change="9")) == "fail"


def test_a_host_whose_docker_is_stuck_is_named_and_no_job_is_broken():
    ci = CI()
    for _ in range(4):
        ci.die("Error response from daemon: layer {n} is locked", host=HOSTS[0])
        ci.merge(2, host=HOSTS[1])
        ci.deliver()
    assert [(each["kind"], each["host"]) for each in ci.findings("all")] == [
        ("host_failing", HOSTS[0])
    ]


def test_with_failures_only_a_message_names_a_host_and_nothing_is_broken():
    ci = CI(0)
    ci.merge(12, each(ONE, BUG), tests=ONE)
    ci.die("fatal: write error: No space left on device", host=HOSTS[0])
    assert [(each["kind"], each["host"]) for each in ci.findings()] == [("host_failing", HOSTS[0])]


def test_a_finding_lists_its_platforms_and_quarantine_keeps_to_them():
    ci = CI(0)
    for commit in range(14):
        ci.head += 1
        for platform in ("a100", "h100", "mi300"):
            ci.run(each(ONE, BUG) if commit > 8 and platform != "mi300" else {}, platform=platform)
        ci.deliver()
    (finding,) = ci.findings()
    assert (finding["platforms"], "platform" in finding) == (["a100", "h100"], False)
    listed = (ci.ask("quarantine", platform=name, broken="true") for name in ("h100", "mi300"))
    assert [len(each["tests"]) for each in listed] == [1, 0]
