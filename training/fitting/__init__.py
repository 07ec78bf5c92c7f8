"""Term counts to a model, with no Spark or files. May import `counting`."""
