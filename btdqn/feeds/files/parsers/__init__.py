"""From text, JSON and workbooks to tables of cells."""
