"""Many simulations, over a grid of settings and seeds."""
