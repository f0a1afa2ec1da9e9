"""How well Edgewit's own methods classify, on public data."""
