"""Model stores: transactions, the tables of a model, and migrations. All SQL is in this package."""
