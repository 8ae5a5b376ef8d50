"""The third step: a probability for each cause of one failure.

Each cause has a weight, which is the chance that it would fail this test here, with this error
and with the test's other results on the same code. `run_causes.py` weighs what fails a run, and
`failure_causes.py` sets that against the test's own faults.
"""
