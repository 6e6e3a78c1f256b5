"""This package reads pretrained word vectors, learns vectors from raw text, and finds a word's neighbours."""
