"""Training that sets itself: a survey of the devices, and the settings that follow from what they report."""
