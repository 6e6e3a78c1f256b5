"""Users' files to examples, and predictions back to files."""
