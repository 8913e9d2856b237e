"""The ways in which a sequence is shown to a network, and the kernel that adds them up."""
