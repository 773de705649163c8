"""Columns that the user adds to the bars: series to watch, and what functions and indicators compute."""
