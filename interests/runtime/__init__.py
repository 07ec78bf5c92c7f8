"""Finding or downloading Java, jars and servers. Imports no other subpackage of ours."""
