"""The stages of the preview models. Each has a module, so that its key covers no more code than it runs."""
