"""Targets, weights and noise objects."""
