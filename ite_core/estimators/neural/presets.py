"""Settings common to the `paper` presets. Each method adds the weights of its loss terms.

docs/networks.md gives the source of every value, and the remaining differences from it.
"""

from typing import Any

Presets = dict[str, dict[str, Any]]

# The network and schedule of CFR's reference code (clinicalml/cfrnet, configs/example_ihdp.txt), at
# a third of its widths of 200 and 100, since six are trained at once.
_REFERENCE_SETTINGS = {
    "body_layers": 3,
    "body_units": 64,
    "head_layers": 3,
    "head_units": 32,
    "activation": "elu",
    "learning_rate": 0.001,
    "batch_size": 100,
    "steps": 3000,
    "decay": 0.002,  # the reference's 1e-4 at n = 500, since the trainer divides by sqrt(n)
    "sparsity": 0.0,
    "shortcuts": False,
    "weigh_by_noise": False,
}


def make_presets(*loss_terms: str, **paper_settings: Any) -> Presets:
    """Return the `paper` preset and, given `loss_terms`, a `no-term` preset that zeroes them."""
    paper = {"paper": _REFERENCE_SETTINGS | paper_settings}
    return paper | {"no-term": dict.fromkeys(loss_terms, 0.0)} if loss_terms else paper
