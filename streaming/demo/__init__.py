"""The demo and its made-up searches. May import `dashboard`, `local` and `kafka`."""
