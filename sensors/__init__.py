"""Power, battery and temperature, one adapter a source."""
