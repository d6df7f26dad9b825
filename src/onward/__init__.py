"""Onward drives a coding agent through a plan, one proved item at a time."""
