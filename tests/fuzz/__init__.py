"""Seeded random graphs through Smelt, judged by ONNX Runtime. See `python -m tests.fuzz --help`."""
