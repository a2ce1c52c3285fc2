"""A summary and a use case for each estimator."""

from typing import NamedTuple


class EstimatorDescription(NamedTuple):
    summary: str
    use_case: str


ESTIMATOR_DESCRIPTIONS = {
    "auto": EstimatorDescription(
        "Blends several kinds of learner by their error on held-out patients.",
        "Use it unless you have a reason to prefer one method.",
    ),
    "constant": EstimatorDescription(
        "One effect for everyone, adjusted for the covariates.",
        "It is the baseline that a personal estimate has to beat.",
    ),
    "linear": EstimatorDescription(
        "Effects that are straight lines in the covariates, shrunk towards one effect.",
        "Use it for a small study or a weak signal.",
    ),
    "boosting": EstimatorDescription(
        "Boosted trees, fitted to doubly robust scores.",
        "Use it for a large study with thresholds, where the arms overlap well.",
    ),
    "cfmednet": EstimatorDescription(
        "One representation under an outcome head and a cost head for each arm.",
        "Use it where the same covariates drive both health and cost.",
    ),
    "s-learner": EstimatorDescription(
        "One network, with the arm as one more input.",
        "Use it where effects are small or simple, since it shrinks them towards none.",
    ),
    "t-learner": EstimatorDescription(
        "A separate network for each arm.",
        "Use it where every arm is large and the arms' outcomes have little in common.",
    ),
    "x-learner": EstimatorDescription(
        "Imputes each patient's effect from the other arm's model, then learns those effects.",
        "Use it where one arm is much larger than the other.",
    ),
    "r-learner": EstimatorDescription(
        "Learns the effect from what the covariates leave unexplained of outcome and arm.",
        "Use it where confounding is strong but the effect is simple.",
    ),
    "tarnet": EstimatorDescription(
        "One representation that the arms share, under a head for each arm.",
        "It is the plain network to try first, and the base of those below.",
    ),
    "dragonnet": EstimatorDescription(
        "TARNet with a head that predicts the arm, and a correction aimed at the average effect.",
        "Use it where the average effect matters most and many covariates confound.",
    ),
    "cfr-mmd": EstimatorDescription(
        "TARNet with a penalty on how differently the arms look, by a kernel distance.",
        "Use it where some covariates sway the choice of arm but not the outcome.",
    ),
    "cfr-wass": EstimatorDescription(
        "The same penalty with the Wasserstein distance.",
        "Prefer it to CFR-MMD where the arms lie far apart, since its pull does not fade.",
    ),
    "cfr-weight": EstimatorDescription(
        "CFR-Wass with most weight on patients who could have had any arm.",
        "Use it where overlap is poor and those patients are the ones to advise.",
    ),
    "dklite": EstimatorDescription(
        "Bayesian regression on learnt features, with a penalty on counterfactual variance.",
        "Use it where overlap is patchy and forcing the arms alike would discard confounders.",
    ),
    "cevae": EstimatorDescription(
        "Treats the covariates as noisy signs of a hidden confounder, which it infers.",
        "Use it only where you believe that, since the data cannot confirm it.",
    ),
    "tedvae": EstimatorDescription(
        "Sorts the covariates into causes of the arm, of the outcome and of both.",
        "Use it where there are many covariates, and some only sway the choice of arm.",
    ),
    "ganite": EstimatorDescription(
        "Invents each patient's other outcomes against a discriminator, then learns from them.",
        "Use it for comparison with the literature: the contest adds little to the fit.",
    ),
}
