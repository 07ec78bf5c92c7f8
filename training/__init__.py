"""The batch job: read corpora, count, fit, report. May import `interests`."""
