"""Plays the recipes of examples/ci from their text, with stand-ins for the CI services.

Each player knows as much of its service as the recipes use, and fails on anything else. `team` has
what they share: the repository that a recipe is pasted into, and the machines that run its jobs.
"""
