"""The boxes that a spec names: where each comes from, the checks of users' files, and particles' labels."""
