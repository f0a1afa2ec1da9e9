"""What a coordinator or a simulator costs, and how it behaves over time."""
