"""The commands that train, evaluate and manage models. May import all of `training`."""
