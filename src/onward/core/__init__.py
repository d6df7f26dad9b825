"""The pure core: state, events, steps, and every decision. No clock, file, process or environment."""
