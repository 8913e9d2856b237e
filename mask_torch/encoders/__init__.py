"""Audio, symbols and text as numeric steps."""
