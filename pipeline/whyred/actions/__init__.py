"""What the server does about its verdicts: comments, statuses, tickets and draining."""
