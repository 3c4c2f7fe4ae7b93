"""Dividing a model into groups of nodes, and running it group by group."""
