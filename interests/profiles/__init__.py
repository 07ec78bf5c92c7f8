"""A profile as readers see it, its keys and the Redis connection. Imports no other subpackage of ours."""
