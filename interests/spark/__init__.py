"""Starting Spark for either job, its settings, and the private names of it that we use. May import `runtime`."""
