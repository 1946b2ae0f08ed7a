"""Naive Bayes in numpy alone: counts, smoothing, log-space scoring and calibration."""
