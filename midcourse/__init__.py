"""Score, steer, gate and trace a LangGraph agent with one line."""

import lazy_loader

# The names in `__init__.pyi` load on first use, so that a command that needs no LangGraph starts without it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
