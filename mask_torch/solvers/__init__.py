"""The methods themselves: arrays in, arrays out."""
