"""Which source of error moves the runs furthest apart."""
