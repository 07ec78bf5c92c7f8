"""What both jobs and reading apps share. Imports no Spark."""
