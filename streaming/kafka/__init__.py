"""Topics, offsets and security. Imports nothing else of `streaming`."""
