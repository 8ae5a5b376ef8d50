"""Reading results from reports, logs and tables. `reading.py` is the way in."""
