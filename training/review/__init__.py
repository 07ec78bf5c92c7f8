"""How a model does on a search log, and a sheet of queries to label. May import `counting` and `corpus`."""
