"""Model-labelled keywords and searches of 25 categories, and their tuned settings. May import `fitting` and below."""
