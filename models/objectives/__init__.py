"""What a head is trained for: one label a text or any number, and FedHumor's adaptation of that loss."""
