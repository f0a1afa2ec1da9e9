"""What an operator reads and downloads."""
