"""Plotly figures, and how their data gets into a page or a notebook."""
