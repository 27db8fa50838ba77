"""The commands: each parses, calls and prints, and imports what is heavy only when it runs."""
