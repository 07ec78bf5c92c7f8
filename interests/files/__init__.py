"""Files as people save them, read as batches of rows. Imports no other package of ours."""
