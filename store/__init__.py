"""Bytes on disk: the home, its content-addressed cache, and readers of users' files."""
