"""Files: `load` and `save`, a module for each format, and the code that formats have in common."""
