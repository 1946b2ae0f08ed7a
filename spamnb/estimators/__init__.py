"""The scikit-learn estimators for count matrices and for texts."""
