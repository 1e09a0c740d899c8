"""Writes a trained policy as an ONNX file, which runs without rlexp or torch."""
