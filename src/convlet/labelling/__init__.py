"""A local page for labelling texts, with a model that learns from each answer."""
