"""The clinic server: locked models for clinicians who sign in, and for record systems."""
