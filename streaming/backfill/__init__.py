"""Folding search logs into profiles. May import `driver` and what it may."""
