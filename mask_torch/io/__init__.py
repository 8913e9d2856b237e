"""Reading sequences from files, and writing results and models."""
