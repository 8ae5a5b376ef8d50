"""Every reporter, in the order in which they run."""

from whyred.judge.detectors.order.dependent import OrderDependent
from whyred.judge.detectors.order.poisoned import CardPoisoned
from whyred.judge.detectors.slow.hosts import HostSlow
from whyred.judge.detectors.slow.tests import TestSlow
from whyred.judge.detectors.tolerance.loosened import ToleranceLoosened
from whyred.judge.detectors.tolerance.tight import ToleranceTight
from whyred.judge.findings.broken import JobBroken, TestBroken
from whyred.judge.findings.change import ChangeFailing
from whyred.judge.findings.crashing import TestCrashing
from whyred.judge.findings.flaky import TestFlaky
from whyred.judge.findings.host import HostFailing
from whyred.judge.findings.outage import FleetFailing
from whyred.judge.findings.reporter import Reporter

REPORTERS: tuple[type[Reporter], ...] = (
    CardPoisoned,
    OrderDependent,
    FleetFailing,
    TestBroken,
    JobBroken,
    ChangeFailing,
    HostFailing,
    TestFlaky,
    TestCrashing,
    TestSlow,
    HostSlow,
    ToleranceTight,
    ToleranceLoosened,
)
