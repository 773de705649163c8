"""What a run says about itself beside its figures: notes, robustness checks, reasons and advice."""
