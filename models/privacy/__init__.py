"""Text privacy on a device: what each text may spend, and the sums in which it spends that."""
