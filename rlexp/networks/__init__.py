"""Torsos turn observations into features; heads turn features into values or policies."""
