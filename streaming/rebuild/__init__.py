"""Recomputing every profile, then replacing the live ones. May import `backfill` and the layers below it."""
