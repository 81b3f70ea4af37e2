"""Splitting rules, piece counts, the merge learner and the recipes."""
