"""The batch job: read corpora, fit, tune, evaluate, export."""
