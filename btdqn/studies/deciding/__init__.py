"""What to hold now: an agent's decision on the latest bar, for an account that the user states."""
