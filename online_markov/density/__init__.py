"""The estimators of Roussas (1967), and what can be inferred from them."""
