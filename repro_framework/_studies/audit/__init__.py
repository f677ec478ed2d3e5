"""Audits training that the engine does not run: a function, an estimator, or saved arrays."""
