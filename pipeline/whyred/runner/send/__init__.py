"""`whyred send`: sending the results in files."""
