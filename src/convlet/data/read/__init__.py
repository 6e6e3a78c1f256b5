"""Reading users' files as labelled or unlabelled rows."""
