"""Folding historical search logs into profiles."""
