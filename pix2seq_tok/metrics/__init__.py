"""Matching, AP, and round trips with their report."""
