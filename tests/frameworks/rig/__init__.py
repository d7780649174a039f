"""Plays scripted runs through real agent frameworks. Each framework runs in an environment of its own."""
