"""TF-IDF for other tools, on Spark: hashed vectors as LIBSVM, or each document's keywords."""
