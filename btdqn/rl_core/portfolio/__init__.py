"""From values to a target: costs, the account, its limits, and the sizing of each task."""
