"""Cross-fitting, the nuisance models and the AIPW scores that every analysis starts from."""
