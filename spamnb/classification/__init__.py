"""Apply a stored model to sources: classify, explain, write the verdicts, and move spam."""
