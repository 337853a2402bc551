"""What the Linux and the portable back end share."""
