"""The default predictions: an estimator's effects, shrunk to what the study's evidence supports.

`shared` fits a constant relative effect. `simple` adds the basis in `shapes`, using the `posterior`
of a `regression`. `blend` stacks that with the raw predictions, and `layer` combines the steps.

The tuned constants were chosen together on simulated studies of clinical signal strength, for low
error at a coverage above 90%, and so that seeds agree on real trials. In benchmarks/,
`constants_shrinkage.py` shows what each one trades, and `real_studies.py` the agreement.
"""
