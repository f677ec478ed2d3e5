"""The cheapest setting that is both accurate and reproducible."""
