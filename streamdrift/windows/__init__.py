"""Which window a row belongs to, and when a window is over."""
