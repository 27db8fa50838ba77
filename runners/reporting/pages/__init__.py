"""A table of the things that a test measured one by one, such as clusters, and a page for each."""
