"""Whether a run's lead could have been traded, or belongs to a flaw in its data."""
