"""This package turns strings into tokens, with their keys, ids and spans, and splits unseen words into pieces."""
