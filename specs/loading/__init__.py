"""From YAML to a checked Spec: reading files into layers, merging those, and wording each problem with its line."""
