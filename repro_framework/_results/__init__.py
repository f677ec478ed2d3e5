"""What every result has in common: its record, its folder, and how a report becomes text, HTML and CSV."""
