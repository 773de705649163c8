"""One decision at a time: for which account, what it is, and why."""
