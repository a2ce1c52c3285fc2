"""The entry point for explaining one patient with any method and quantity."""

from ite_core._util.sampling import check_seed
from ite_core.errors import InputError, check_integer
from ite_core.explain.batch import DEFAULT_SAMPLE_COUNT, METHODS, AttributionBatch
from ite_core.explain.case import Explainable, ReferenceSample
from ite_core.explain.explanation import Explanation
from ite_core.explain.quantities import Quantity
from ite_core.study.schema import Patients, to_patient_table

MIN_SAMPLES, MAX_SAMPLES = 100, 20_000


class Explainer:
    """Explains one patient. Each method's model evaluations are cached across quantities."""

    def __init__(
        self,
        model: Explainable,
        patient: Patients,
        seed: int = 0,
        samples: int = DEFAULT_SAMPLE_COUNT,
        raw: bool = False,
    ) -> None:
        self._seed = check_seed(seed)
        self._sample_count = check_integer("number of samples", samples, MIN_SAMPLES, MAX_SAMPLES)
        table = to_patient_table(patient)
        if len(table) != 1:
            raise InputError(f"Explain one patient at a time: this table has {len(table):,} rows.")
        self.case = ReferenceSample(model, raw).make_cases(table)[0]
        self._batches: dict[str, AttributionBatch] = {}

    def explain(self, quantity: Quantity, method: str) -> Explanation:
        if method not in METHODS:
            raise InputError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
        if method not in self._batches:
            self._batches[method] = AttributionBatch(
                self.case, method, self._seed, self._sample_count
            )
        return self._batches[method].explain(quantity)
