"""The launcher, the loopback server and its middleware."""
