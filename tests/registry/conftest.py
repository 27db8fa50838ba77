from team import postgres, server

__all__ = ["postgres", "server"]
