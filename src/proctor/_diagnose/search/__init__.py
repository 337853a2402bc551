"""The search for a cause. It decides which experiments to make, and runs none itself."""
