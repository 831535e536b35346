"""From the user's table to the moments that a problem needs."""
