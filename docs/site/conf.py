"""Sphinx configuration. The source directory is the repository, so relative links work in both."""

from importlib.metadata import version as get_version

project = "ite-core"
release = get_version(project)

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/site/contents"
include_patterns = ["README.md", "CHANGELOG.md", "data/README.md", "docs/**"]
exclude_patterns = [".*", "build"]

myst_enable_extensions = ["html_image"]
myst_heading_anchors = 3

autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_use_ivar = True
default_role = "literal"

html_theme = "furo"
html_show_copyright = False
html_copy_source = False
html_extra_path = ["index.html"]
