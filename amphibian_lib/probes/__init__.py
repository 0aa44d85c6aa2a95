"""Measurements of a learner that leave it unchanged."""
