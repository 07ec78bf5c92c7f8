"""Where erasures are kept, and whose they are. May import `pipeline`, `kafka` and `store`."""
