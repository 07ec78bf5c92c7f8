"""Text to terms to scores, and the folder of model versions. May import `files`."""
