"""One class against the rest: how well each method finds the sequences that do not belong."""
