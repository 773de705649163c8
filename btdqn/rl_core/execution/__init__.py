"""From a target to orders and fills: the step that every engine takes, the simulator and the benchmark."""
