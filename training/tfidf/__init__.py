"""TF-IDF for other tools: hashed vectors as LIBSVM, or documents' keywords. May import `counting` and `corpus`."""
