"""Parse, score, merge, write. May import `events`, `kafka` and `store`, but no engine."""
