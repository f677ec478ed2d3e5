"""Costs and methods made from PyTorch, JAX and optax. Those are imported only when one is asked for."""
