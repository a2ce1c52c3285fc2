"""Local feature attributions: GMM-LIME, LIME and SHAP."""
