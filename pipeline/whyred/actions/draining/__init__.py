"""Taking sick machines out of service, and putting them back after a reset."""
