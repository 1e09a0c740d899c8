"""Gymnasium in, clean tensors out."""
