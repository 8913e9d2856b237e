"""Reading sequences from files, and writing results."""
