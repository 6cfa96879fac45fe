"""Reading and assigning through a key."""
