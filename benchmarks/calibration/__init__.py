"""What calibration saves on recorded scores, and whether it keeps its promise."""
