"""Stages, plans, execution and comparison. It knows no physics."""
