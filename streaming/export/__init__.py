"""Profiles and audiences to files. May import `pipeline` and what it may."""
