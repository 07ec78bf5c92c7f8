"""Finding or downloading Java, jars and servers. Imports no other package of ours."""
