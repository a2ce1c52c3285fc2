"""The Streamlit dashboard over `ite_core`."""
