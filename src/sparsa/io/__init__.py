"""Files: a module per format, and the reading and writing that formats share."""
