"""Base learners that do not need TensorFlow. Each fits one target on one split."""
