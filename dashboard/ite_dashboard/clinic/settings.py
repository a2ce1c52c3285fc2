"""The settings file: the public URL, the OpenID Connect provider and the access rules."""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    HttpUrl,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from ite_core.errors import InputError

ALL_MODELS = "*"


def _require_https(url: HttpUrl) -> HttpUrl:
    if url.scheme != "https" and url.host not in ("127.0.0.1", "localhost"):
        raise ValueError("it must start with https://, unless it is on this computer")
    return url


def _require_no_path(url: HttpUrl) -> HttpUrl:
    if url.path != "/" or url.query or url.fragment:
        raise ValueError("it must end at the host's name or port, with no path")
    return url


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    assert info.context is not None
    return info.context["directory"] / path


_Text = Annotated[str, Field(min_length=1)]
_Emails = tuple[Annotated[str, StringConstraints(to_lower=True, pattern=r"^\S+@\S+$")], ...]
_Domains = tuple[Annotated[str, StringConstraints(to_lower=True, pattern=r"^[\w.-]+$")], ...]
_Url = Annotated[HttpUrl, AfterValidator(_require_https)]
_Directory = Annotated[Path, AfterValidator(_resolve_path)]


class _StrictModel(BaseModel, extra="forbid"):
    """Rejects unknown keys, since a misspelt key's default could grant more access."""


@dataclass(frozen=True)
class User:
    """An identity from the provider's claims. `email` is empty unless it is verified."""

    subject: str
    email: str
    groups: list[str]

    @property
    def name(self) -> str:
        return self.email or self.subject


@dataclass(frozen=True)
class Principal:
    """An authorised user or API token, and the names of the models that it may use."""

    name: str
    models: frozenset[str]

    def can_use(self, model: str) -> bool:
        return not self.models.isdisjoint([model, ALL_MODELS])


class ProviderSettings(_StrictModel):
    issuer: _Url
    client_id: _Text
    client_secret: _Text = Field(repr=False)
    scopes: tuple[str, ...] = ("openid", "email", "profile")
    groups_claim: str = "groups"
    trust_emails: bool = False
    reauthenticate: bool = True

    @property
    def discovery_url(self) -> str:
        return f"{str(self.issuer).removesuffix('/')}/.well-known/openid-configuration"


class AccessRule(_StrictModel):
    emails: _Emails = ()
    domains: _Domains = ()
    groups: tuple[_Text, ...] = ()
    models: frozenset[str] = Field(min_length=1)

    @model_validator(mode="after")
    def _require_criterion(self) -> Self:
        if not (self.emails or self.domains or self.groups):
            raise ValueError("give emails, domains or groups")
        return self

    def matches(self, user: User) -> bool:
        return (
            user.email in self.emails
            or user.email.partition("@")[2] in self.domains
            or not _normalise_groups(self.groups).isdisjoint(_normalise_groups(user.groups))
        )


def _normalise_groups(groups: Iterable[str]) -> set[str]:
    """Keycloak sends paths: "/a" is the group "a", whereas "/b/a" is a different group."""
    return {group.removeprefix("/") for group in groups}


class RequestLimits(_StrictModel):
    patients: PositiveInt = 1000
    bytes: PositiveInt = 1_000_000
    requests_per_minute: PositiveInt = 600


class ClinicSettings(_StrictModel):
    sign_in: ProviderSettings
    allow: list[AccessRule] = Field(min_length=1)
    address: Annotated[_Url, AfterValidator(_require_no_path)]
    models: _Directory
    state: _Directory = Field(Path("state"), validate_default=True)
    idle_minutes: PositiveFloat = 15
    limits: RequestLimits = RequestLimits()

    @property
    def origin(self) -> str:
        return str(self.address).removesuffix("/")

    @property
    def has_email_rules(self) -> bool:
        return any(rule.emails or rule.domains for rule in self.allow)

    @property
    def has_group_rules(self) -> bool:
        return any(rule.groups for rule in self.allow)

    def authorise(self, user: User) -> Principal | None:
        models = frozenset(
            name for rule in self.allow if rule.matches(user) for name in rule.models
        )
        return Principal(user.name, models) if models else None


def read_settings(path: Path) -> ClinicSettings:
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not a TOML file: {error}.") from None
    if "sign_in" not in content:
        raise InputError(f"{path} has no [sign_in], and the clinic server never runs without it.")
    try:
        settings = ClinicSettings.model_validate(
            content, context={"directory": path.absolute().parent}
        )
    except ValidationError as error:
        raise InputError(f"In {path}: {format_validation_error(error)}.") from None
    if not settings.models.is_dir():
        raise InputError(f"In {path}: models: {settings.models} is not a directory.")
    return settings


def format_validation_error(error: ValidationError) -> str:
    """Describe the first five errors, without their input values, which may be secret."""
    return "; ".join(
        f"{'.'.join(map(str, detail['loc'])) or 'top level'}: "
        + detail["msg"].removeprefix("Value error, ")
        for detail in error.errors()[:5]
    )
