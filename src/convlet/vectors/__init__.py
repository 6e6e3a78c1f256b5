"""Pretrained word vectors: reading them from any source, learning them from text, and finding neighbours."""
