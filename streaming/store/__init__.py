"""Profiles, progress and metadata in Redis. Imports nothing else of `streaming`."""
