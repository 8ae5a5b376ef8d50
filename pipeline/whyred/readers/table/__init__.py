"""Results as rows: CSV, TSV and the MindSpore gate's log."""
