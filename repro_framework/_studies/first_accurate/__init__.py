"""Theorem E.4: how far from the optimum the first accurate iterate is, without a projection."""
