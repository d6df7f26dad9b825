"""The demo: a small project, and a script that plays the agent."""
