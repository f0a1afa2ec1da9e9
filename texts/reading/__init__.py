"""Reading people's files, in each format that they come in."""
