"""Strings to tokens: their keys, ids and character spans, and the pieces of unseen words."""
