"""Tasks, the account, orders and the simulator."""
