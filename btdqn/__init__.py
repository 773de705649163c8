"""Deep Q-learning traders that run as ordinary Backtrader strategies.

Names load on first use, so `import btdqn` costs neither torch nor ccxt.
"""

import lazy_loader

__version__ = "0.2.0.dev0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
