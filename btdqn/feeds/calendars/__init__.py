"""Bars in time: their trading days, their ends, joining them into longer ones, and aligning assets."""
