"""What a job knows of itself: its CI system, its checkout and its cards."""
