"""From the bytes of a price file, or a data frame, to clean bars: formats, columns, dates and numbers."""
