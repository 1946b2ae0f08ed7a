"""Text to words, and words to the integer keys that the models count."""
