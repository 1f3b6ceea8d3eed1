"""Compiler commands: what they read, and running them again elsewhere."""
