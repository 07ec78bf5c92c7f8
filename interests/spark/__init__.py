"""Starting Spark for either job: the only PySpark in `interests`. May import `runtime`."""
