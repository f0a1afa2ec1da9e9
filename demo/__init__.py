"""The demo: real processes on this machine, with their profiles and slow links."""
