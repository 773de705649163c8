"""Downloads from ccxt exchanges and Yahoo, and their cache."""
