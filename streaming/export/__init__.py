"""Profiles and audiences to files. May import `pipeline` and the layers below it."""
