"""TF-IDF for other tools: hashed vectors as LIBSVM, or each document's keywords. Imports `corpus` and `counting`."""
