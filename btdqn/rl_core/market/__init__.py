"""The panel of prices, and the features and scalers that turn it into a network's inputs."""
