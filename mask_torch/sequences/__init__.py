"""Any accepted input as one checked, ragged batch."""
