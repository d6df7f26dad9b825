"""The built-in coding agent: a process that runs the tool loop in a workspace. Not a public interface."""
