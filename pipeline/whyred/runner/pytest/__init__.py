"""The pytest plugin's hooks, which are imported only when it is switched on.

`probe` and `quarantine` run where the tests run, which under xdist is each worker. `stream` and
`reporter` run in the one process that hears of every test.
"""
