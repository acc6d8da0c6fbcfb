"""The exported form of a policy or a classifier, and its runtime: NumPy and ONNX Runtime alone."""
