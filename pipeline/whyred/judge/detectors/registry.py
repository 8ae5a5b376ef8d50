"""Every detector, in the order in which they run."""

from whyred.judge.detectors.base import Detector
from whyred.judge.detectors.broken.detector import TestBroken
from whyred.judge.detectors.change import ChangeFailing
from whyred.judge.detectors.crashing import TestCrashing
from whyred.judge.detectors.flaky import TestFlaky
from whyred.judge.detectors.host.detector import HostFailing
from whyred.judge.detectors.mass_failure import MassFailure
from whyred.judge.detectors.order.dependent import OrderDependent
from whyred.judge.detectors.order.poisoned import CardPoisoned
from whyred.judge.detectors.outage import FleetFailing
from whyred.judge.detectors.slow.hosts import HostSlow
from whyred.judge.detectors.slow.tests import TestSlow
from whyred.judge.detectors.tolerance.loosened import ToleranceLoosened
from whyred.judge.detectors.tolerance.tight import ToleranceTight

DETECTORS: tuple[type[Detector], ...] = (
    CardPoisoned,
    FleetFailing,
    TestBroken,
    ChangeFailing,
    HostFailing,
    MassFailure,
    TestFlaky,
    TestCrashing,
    TestSlow,
    HostSlow,
    OrderDependent,
    ToleranceTight,
    ToleranceLoosened,
)
