"""The bundled keyword lists and example searches, and the settings tuned for them. May import `fitting`."""
