"""The pytest plugin's hooks, which are imported only when it is switched on.

`probe` and `quarantine` run where the tests run, which under xdist is each worker. `results` and
`reporter` run in the one process that receives every test's reports.
"""
