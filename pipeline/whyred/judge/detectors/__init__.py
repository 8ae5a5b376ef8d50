"""The second step: from the history to episodes, which are stretches of time with one fault."""
