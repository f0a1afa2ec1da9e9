"""What one device costs in time, memory and traffic, and the platforms that it runs on."""
