"""Figures of a model and its training report. May import `fitting`, `counting` and `corpus`."""
