"""Files: a module per format, and the text reading that formats share."""
