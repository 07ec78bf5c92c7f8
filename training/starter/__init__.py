"""Model-labelled keywords and example searches of 25 categories, and settings tuned for them. May import `fitting`."""
