"""The agent, which trains with the fleet within its owner's limits."""
