"""Swin templates: matching one to a kernel, and packing its weights."""
