"""Several methods or settings on one problem, at equal oracle calls and on the same draws."""
