"""Fit the bundled studies and write their models to data/models."""

import argparse

from ite_core import fit
from ite_core.datasets.catalogue import STUDY_NAMES, load_study
from ite_core.datasets.shipped import get_model_path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--estimator", default="auto", metavar="NAME", help="default: auto")
    parser.add_argument("names", nargs="*", metavar="STUDY", help="default: all of them")
    arguments = parser.parse_args()
    for name in arguments.names or STUDY_NAMES:
        path = get_model_path(name)
        fit(load_study(name), arguments.estimator).save(path)
        path.chmod(0o644)  # public data, to be read by every user of an installation
        print(f"{path.name}: {path.stat().st_size / 1000:,.0f} kB")


if __name__ == "__main__":
    main()
