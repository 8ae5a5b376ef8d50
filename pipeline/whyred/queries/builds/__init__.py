"""The gate on several runs together: a change's push, or one build of a CI system.

`pushes.py` finds a change's newest push, `attempts.py` the runs that later ones replaced, and
`expected.py` the jobs that are missing. `decision.py` puts them together for `questions.py`.

The CI system's own account of its jobs is matched with runs in `job_matching.py` and
`known_jobs.py`. `job_gate.py` holds a push back, and `job_records.py` lists what to record.
"""
