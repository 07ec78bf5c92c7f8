"""Reading a search log whose file is known. May import Polars, which the rest of `events` does not load."""
