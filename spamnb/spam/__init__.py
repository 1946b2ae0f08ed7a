"""The spam filter: its features, its way of learning, and its verdicts."""
