"""Gets runs from the user's function, estimator, command or files."""
