"""The commands that fit in one file each. May import `backfill` and the layers below it."""
