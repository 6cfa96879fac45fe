"""The implementations of the primitives, in a folder for each kind of device."""
