"""The Recurrent Neural Tangent Kernel."""
