"""One pass over a corpus to term counts per category. May import `corpus`."""
