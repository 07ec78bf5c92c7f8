"""How a model does on a search log, and a sheet of queries to label. Imports the corpus readers and the model."""
