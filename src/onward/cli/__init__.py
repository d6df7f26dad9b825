"""Commands and rendering. No decisions."""
