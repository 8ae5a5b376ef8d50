"""The thresholds behind causes and findings about failures, each with its unit and its reason.

Those that users may change are in the settings. Evidence is in natural logs of odds, and "proof"
is the log of the setting `odds`. The caps at the end only bound the work.
"""

from typing import NamedTuple

# A test's usual rate

PRIOR_FAILURES, PRIOR_PASSES = 0.1, 2.0
"""Added to a test's counts. Most tests never fail and a few often do, so the prior is weak."""

UNUSUAL_RATE = 0.02
"""A failure tells of its run if the test fails like that in a smaller share of its trials."""

OTHER_SIGNATURE = 0.2
"""What an earlier failure with another error counts for, in the rate of this error."""

PEER_WITHIN = 30
"""Trials. A host has peers for a test if another host ran it this recently."""

# Run parts

WIPEOUT_SHARE, WIPEOUT_TESTS = 0.9, 10
"""A part that fails this share of its tests, and this many, says nothing about any one test."""

WHOLE_SUITE = 0.8
"""A suite that fails this share of its tests failed as one, as when its binary hangs."""

SCATTERED_SIZE = 5
"""A part with unusual failures of this size had an accident, so they are not flakes."""

# Ranks that wait for a failed one

WAITED = 0.7
"""The probability at which a rank is taken to have waited. A known error may reach it alone."""

WAIT_IF_CUT_SHORT, WAIT_IF_OTHER_ERROR = 0.5, 0.1
"""The priors of a crash or a timeout, which is how watchdogs end a wait, and of any other error."""

CAME_LATER, SHARED_BY_MORE = 4, 8
"""Odds. A crash or a timeout needs one of the two, and an error that no entry knows needs both."""

LONGEST_WAIT = 2400
"""Seconds. The default timeouts of gloo and HCCL are half an hour, and NCCL's is less."""

AT_ONCE = 60
"""Seconds. Ranks that give up together end within this, even if the launcher must kill some."""

REPORTED_LATE = 10
"""Seconds by which a failure's time may follow its peers' errors, across hosts' clocks."""

# Renamed suites

ROUNDS_COMPARED = 3
"""Mainline commits in a row on which the job ran the old suite. With fewer, it may come and go."""

COMMITS_TRIED = 3
"""Of changes, and of mainline, on which a new suite may show its rename. Some runs are partial."""

TELLING_WORDS, TELLING_NAMES = 3, 10
"""Unrelated suites share names like `test_forward` and `test_backward`, but seldom so many."""

# Breakages

PASSES_TO_RECOVER = 3
"""Trials. Fewer may be strays, such as the change that mends the test."""

STREAK_DISCOUNT = 0.6
"""The share of a failure's surprise that counts. Every trial is a chance for a streak to begin."""

ONE_HOST_SHARE = 0.7
"""The share of proof that one host can give against a test, since that host may be sick."""

RECENT_PASSES = 20
"""A test that has just become flaky shows it within this many passes, and not in its whole past."""

# Hosts and cards

SICK_RUN_SHARE, SICK_RUN_OF_ONE_TEST = 0.65, 0.35
"""The share of a sick host's runs that fail, and that fail just one test."""

CLEAN_RUN = 0.8
"""The least evidence for a host in each clean run. A host that failed every run gets more."""

RELAPSE = 2.7
"""Evidence in each further failure of a test on one host, with passes only elsewhere between."""

KNOWN_ERROR = 2.7
"""Added to a known error's log odds, so that two runs with a likely one prove a sick host."""

SURE_ERROR = 0.95
"""A known error of this probability names a host by itself, where only failures are sent."""

SIMILAR_SIZE = 1.4
"""A ratio. Other hosts' accidents are compared with a run's if they are this near in size."""

PRIOR_PARTS = 4
"""A wider rate of accidents counts as this many parts of a platform, or of a job."""

CARD_ODDS, WHOLE_HOST_ODDS = 20, 3
"""The odds that name a card rather than its host, and the reverse."""

CARD_STRAYS = 0.05
"""The share of a host's failures that are not its sick card's."""

UNDECIDED_RUNS = 8
"""After this many red runs that point to no card, the whole host is named."""

PROBATION_RUNS = 20
"""Clean runs after a reset. A host that still fails a third of its runs shows it well before."""

PROBATION = 3.4
"""Evidence in a relapse on probation. About one repair in ten fails, or 30 times `SICK_PRIOR`."""

# Outages

SPARED_RUN, SPARED_RESULT = 2.3, 0.15
"""Evidence against an outage in a run that it spared: one in ten is, and more of the short ones."""

CLEARED_RERUN = 1.2
"""Evidence in one more bulk failure of a commit that also passes. It may just be very flaky."""

ONE_SOURCE = 0.8
"""The share of proof that one commit or change can give for an outage, however often it runs."""

UNRELATED_RUN = 0.05
"""Evidence against a service's outage in a run without its error. Few jobs may need the service."""

OUTAGE_HOSTS = 3
"""The fewest hosts in an outage, where the fleet has as many."""

OUTAGE_SHARE, OUTAGE_ENOUGH_HOSTS = 0.25, 40
"""Fewer hosts than both of these may be a bad rollout, which is each host's own fault."""

SURGE, SURGE_HOSTS = 10, 6
"""An unknown error is an outage if it gets this many times commoner, on this many hosts."""

# Flakes

FLAKES_NEEDED = 3
"""Separate occasions that open a finding."""

UNPROVEN_FLAKE = 0.75
"""What a mainline failure between passes on other code counts for. It may be a short break."""

NOISE = 1e-4
"""Any test fails in this share of its trials, for no reason of its own."""

SCOPE_CHANCE = 0.005
"""Flakes are said to keep to some platforms if chance would put them there this seldom."""

# Attribution


class Priors(NamedTuple):
    """How often each cause fails a run: in `bad_changes` for a change, otherwise in `mishaps`."""

    change: float
    commit: float
    host: float
    fleet: float
    unknown: float


ONE_TEST = Priors(change=0.5, commit=0.5, host=0.1, fleet=0.005, unknown=0.4)
SOME_TESTS = Priors(change=0.25, commit=0.2, host=0.15, fleet=0.01, unknown=0.2)
MANY_TESTS = Priors(change=0.15, commit=0.1, host=0.25, fleet=0.06, unknown=0.1)
ALL_TESTS = Priors(change=0.1, commit=0.05, host=0.2, fleet=0.03, unknown=0.03)
"""Mainline's code has mostly passed before, so machines explain more of its large failures."""

SICK_PRIOR, OUTAGE_PRIOR = 0.003, 0.001
"""The share of runs that are on a sick host, and in an outage, before the runs around are seen."""

NEW_FLAKE = 0.02
"""The share of runs in which a test flakes for the first time."""

ELSEWHERE = 0.003
"""The chance that a steady test also fails on another host, for an unrelated reason."""

ERRATIC_CODE = 0.1
"""The share of bugs that fail a test only some of the time."""

SAME_ERROR = 5
"""How much likelier a fault is to give an error that it gave before than another cause is."""

# Caps on work

TRIALS_READ = 24
"""Of one test, on each side of a failure."""

FAILURES_SAMPLED = 32
"""Of one run part."""

PARTS_COMPARED = 200
"""Of a platform, and of the project, for the rate of accidents."""

NAMESAKES_READ = 8
"""Suites with a test of one name. A commoner name starts no search for a rename."""

PARTS_SAMPLED = 12
"""Of one episode, for what its failures are like."""

PARTS_ON_PROBATION = 2000
"""Of a host after a reset, in the search for clean runs on a card that is seldom used."""


class Blocks(NamedTuple):
    """A timeline is judged in blocks, each with so many entries before and after it."""

    before: int
    block: int
    after: int


TEST_WINDOW = Blocks(before=32, block=32, after=32)
HOST_WINDOW = Blocks(before=48, block=16, after=24)
FLEET_WINDOW = Blocks(before=96, block=16, after=32)
SIGNATURE_WINDOW = Blocks(before=32, block=16, after=16)

TAUGHT = 0.9
"""The chance that a failure has the cause which a person gave to another with the same error."""
