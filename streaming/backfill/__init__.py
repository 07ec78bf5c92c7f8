"""Adding search logs to the profiles. May import `driver` and the layers below it."""
