"""The judge, which gives each failure a cause and raises findings. `judge.py` is the way in.

The detectors read the store and the shared `history`. Each takes the failures that its fault
explains (`attribution.py`), and reports the fault to `findings`. A failure that none takes gets its
cause from `unattributed.py`.
"""
