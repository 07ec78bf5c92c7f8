"""The commands that fit in one file each. May import `backfill` and what it may."""
