"""Measure a model on examples that it has not learned."""
