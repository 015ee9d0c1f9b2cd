"""Reading stored jobs back, to show them."""
