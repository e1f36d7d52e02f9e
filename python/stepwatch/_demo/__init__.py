"""`stepwatch demo`."""
