"""Getting events from a job to a server, by way of the spool on the job's disk."""
