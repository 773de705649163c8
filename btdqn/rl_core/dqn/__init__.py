"""Deep Q-learning: networks, the policy, replay, the update and the training loop."""
