"""How the deviation grows with one key, beside the theory."""
