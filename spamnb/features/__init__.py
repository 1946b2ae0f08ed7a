"""The sparse count matrix, and the protocol of the extractors that produce it."""
