"""The topic model, for any labels: its features and its scores, in numpy alone."""
