"""The terms of a test: its costs, its bars and benchmark, and how the bars are split."""
