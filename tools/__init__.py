"""Set-up and maintenance."""
