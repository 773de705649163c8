"""What the ensemble has shown on the bars that its members left out: folds, calibration and the out-of-fold test."""
