"""The results that a model stores about its study."""
