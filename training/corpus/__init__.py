"""Training text, in the forms that people have it: `discovery` finds it, and `parts` reads it. Imports no Spark."""
