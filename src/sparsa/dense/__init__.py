"""Dense arrays of any library and on any device, behind one interface."""
