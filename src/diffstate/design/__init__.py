"""Formulas and contrasts, in the user's own column and level names."""
