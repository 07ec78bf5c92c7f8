"""Figures of a model and its training report. May import `fitting` and `counting`."""
