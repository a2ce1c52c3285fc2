"""Request and response models of the endpoint, and the source of its OpenAPI schemas."""

from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    Field,
    FiniteFloat,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from ite_core._util.text import format_values
from ite_core.reporting.text import scope
from ite_core.reporting.text.validation_history import describe_validation_history
from ite_core.study.schema import Covariate
from ite_core.tables.cells import Label
from ite_core.tables.preparing.rows import Keep
from ite_dashboard.clinic.catalogue import ServedModel
from ite_dashboard.clinic.clinic import RESEARCH_USE_NOTICE

MAX_COLUMNS = 5000
Value = bool | Annotated[int, Field(ge=-(2**53), le=2**53)] | FiniteFloat | str | None
# Without fail_fast, every invalid item of a large body would allocate an error.
Patient = Annotated[dict[str, Value], Field(fail_fast=True, max_length=MAX_COLUMNS)]
Status = Literal["likely benefit", "too close to call", "likely harm", "cannot say"]


class PredictionRequest(BaseModel, extra="forbid", strict=True):
    patients: list[Patient] = Field(
        min_length=1,
        fail_fast=True,
        description="The rows of a table for `predict`. All have the same keys; null is unknown.",
    )
    wtp: FiniteFloat | None = Field(None, description="Willingness to pay for a unit of health.")
    weights: dict[str, FiniteFloat] = Field(
        {},
        fail_fast=True,
        description="What each other outcome is worth against the main one, by its name.",
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, payload: Any) -> Any:
        """Raise one error, where extra="forbid" would raise one per key."""
        if isinstance(payload, dict) and (unknown := payload.keys() - cls.model_fields.keys()):
            raise ValueError(f"unknown keys {format_values(sorted(unknown))}")
        return payload


class Input(BaseModel):
    name: str
    label: str
    definition: str
    type: Literal["number", "category"]
    unit: str
    levels: list[str] = Field(description="A category's values.")
    range: tuple[float, float] | None = Field(description="A number's range in the study.")


class ModelMetadata(BaseModel):
    name: str
    question: str
    version: str
    identity: str
    review_date: str | None
    overdue: bool = Field(description="Past its review date, so predictions are refused.")
    purpose: dict[str, str]
    validated: str = Field(description="Where the model has been validated.")
    limits: list[str]


class ModelDetails(ModelMetadata):
    inputs: list[Input]
    eligibility_columns: list[str] = Field(
        description="Columns that the study's eligibility rules read. Send them with the inputs."
    )


class Reason(BaseModel):
    """A reason why a patient's estimates are less reliable, or are withheld."""

    code: str
    input: str | None
    arm: Label | None = Field(description="Null if it applies to every arm.")
    text: str


_Comparator = Annotated[float | None, Field(description="The expected value on the comparator.")]
_Arm = Annotated[float | None, Field(description="The expected value on the arm.")]
_Effect = Annotated[float | None, Field(description="The arm minus the comparator.")]
_Low = Annotated[float | None, Field(description="The lower limit of the 95% interval.")]
_High = Annotated[float | None, Field(description="The upper limit of the 95% interval.")]
_Basis = Annotated[str, Field(description="Whether the effect is shown to differ by patient.")]


class Prediction(BaseModel, extra="allow"):
    """A row of `ite predict`. Estimates are null where the status is 'cannot say'.

    The cost fields need a study with a cost, net_health needs other outcomes, and net_benefit
    needs `wtp`. Otherwise they are absent.
    """

    patient: int | float | str | None = Field(
        description="The study's identifier if it was sent, otherwise the index in `patients`."
    )
    arm: Label
    comparator: Label
    status: Status
    reasons: list[Reason]
    notes: str
    probability_of_benefit: float | None
    outcome: str = Field(description="What it measures, and which direction is better.")
    outcome_unit: str
    outcome_basis: _Basis
    outcome_comparator: _Comparator
    outcome_arm: _Arm
    outcome_effect: _Effect
    outcome_effect_low: _Low
    outcome_effect_high: _High
    cost_unit: str = ""
    cost_basis: _Basis = ""
    cost_comparator: _Comparator = None
    cost_arm: _Arm = None
    cost_effect: _Effect = None
    cost_effect_low: _Low = None
    cost_effect_high: _High = None
    net_health: float | None = Field(None, description="The weighted sum of the gains.")
    net_health_low: _Low = None
    net_health_high: _High = None
    wtp: float | None = None
    net_benefit: float | None = Field(None, description="wtp × net health − extra cost.")
    net_benefit_low: _Low = None
    net_benefit_high: _High = None
    design: str
    model: str = Field(description="The model's identity.")

    @model_serializer(mode="wrap")
    def _omit_unset(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Null means that an estimate is withheld, so a field that does not apply is omitted."""
        unset = type(self).model_fields.keys() - self.model_fields_set
        return {name: value for name, value in serialise(self).items() if name not in unset}


class BaseResponse(BaseModel):
    notice: str = RESEARCH_USE_NOTICE


class ModelListResponse(BaseResponse):
    models: list[ModelDetails]


class PredictionResponse(BaseResponse):
    model: ModelMetadata
    predictions: list[Prediction] = Field(description="By patient, and arm but the comparator.")


class ErrorResponse(BaseResponse):
    error: str = Field(description="A code, such as not_authorised or review_overdue.")
    message: str


def build_metadata(served: ServedModel) -> ModelMetadata:
    return ModelMetadata(
        name=served.name,
        question=served.card.question,
        version=served.card.version,
        identity=served.model.identity,
        review_date=served.card.review_date or None,
        overdue=bool(served.overdue_message),
        purpose=scope.describe_purpose(served.model),
        validated=describe_validation_history(served.model),
        limits=scope.list_limitations(served.model),
    )


def build_details(served: ServedModel) -> ModelDetails:
    inputs = [_build_input(covariate, served) for covariate in served.model.schema.covariates]
    steps = served.model.setup.steps
    columns = {step.column for step in steps if isinstance(step, Keep) and step.eligibility}
    metadata = dict(build_metadata(served))
    return ModelDetails(**metadata, inputs=inputs, eligibility_columns=sorted(columns))


def _build_input(covariate: Covariate, served: ServedModel) -> Input:
    return Input(
        name=covariate.name,
        label=covariate.label,
        definition=served.card.definitions.get(covariate.name, ""),
        type="category" if covariate.levels else "number",
        unit=covariate.unit,
        levels=list(covariate.levels),
        range=None if covariate.levels else (covariate.low, covariate.high),
    )
