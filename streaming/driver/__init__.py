"""Supervision, recovery and health of a stream. May import `engines` and what it may."""
