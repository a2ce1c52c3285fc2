import ast
import base64
import hashlib
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from importlib.resources import files
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ite_dashboard.server import guard

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
REQUIREMENTS = {
    requirement.name: requirement for requirement in map(Requirement, PROJECT["dependencies"])
}


def iterate_imported_packages():
    for path in [*ROOT.glob("ite_core/**/*.py"), *ROOT.glob("dashboard/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_imported_packages_are_declared_dependencies():
    extras = PROJECT["optional-dependencies"]
    optional = {Requirement(line).name for line in extras["dask"] + extras["peers"]}
    declared = {*REQUIREMENTS, *optional}
    providers = packages_distributions()
    undeclared = {
        module
        for module in set(iterate_imported_packages())
        - sys.stdlib_module_names
        - {"ite_core", "ite_dashboard"}
        if not declared & set(map(canonicalize_name, providers.get(module, [module])))
    }
    assert undeclared == set()


def test_streamlit_is_capped_and_inline_script_matches_csp_hash():
    assert "<" in {clause.operator for clause in REQUIREMENTS["streamlit"].specifier}
    page = (files("streamlit") / "static" / "index.html").read_bytes()
    (script,) = re.findall(rb"<script>(.*?)</script>", page, re.S)
    digest = base64.b64encode(hashlib.sha256(script).digest()).decode()
    assert f"sha256-{digest}" == guard._STREAMLIT_INLINE_SCRIPT_HASH


def test_licence_covers_bundled_data():
    assert "CDLA-Sharing-1.0" in PROJECT["license"]
    assert all(list(ROOT.glob(pattern)) for pattern in PROJECT["license-files"])
