"""Supervision, recovery and health of a stream. May import `engines` and the layers below it."""
