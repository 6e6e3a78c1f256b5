"""Reading examples from users' files, and writing predictions to files."""
