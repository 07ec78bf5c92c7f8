"""Recomputing every profile beside the live ones, and then replacing those. May import `backfill` and what it may."""
