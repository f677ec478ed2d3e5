"""The linear method of least worst-case deviation for a given worst gap."""
