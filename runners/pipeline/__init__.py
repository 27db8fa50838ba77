"""What a kind is given (stage, context, kind, evaluation), the plan of a spec's stages, and their keys."""
