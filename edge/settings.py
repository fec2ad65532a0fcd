"""The settings: a TOML file, and environment variables over it."""

import os
import tomllib
from collections.abc import Iterator
from difflib import get_close_matches
from ipaddress import ip_address
from pathlib import Path
from typing import Any, Self, get_args

from pydantic import (
    BaseModel,
    Field,
    FilePath,
    HttpUrl,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from dicom_node.network.peers import AeTitle, Destination, Port, Section, Sender, Source, Tls
from dicom_node.results.forms import DEFAULT_FORMS, Form
from engines.interface import Choice
from sonoeye_runtime.clinic_reports.site_phrases import SitePhrases
from sonoeye_runtime.errors import WrongCallError
from sonoeye_runtime.pictures.fonts import can_draw
from sonoeye_runtime.wording import Language, Wording, load_wording

PREFIX = "SONOEYE_"
_PATHS = {
    *("data_dir", "path", "candidate", "wording", "phrases"),
    *("certificate", "key", "authority", "token_file"),
}


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Model(Section):
    path: Path | None = None
    candidate: Path | None = None
    engine: Choice = "auto"
    timeout_seconds: float = Field(120, gt=0)


class Listening(Section):
    host: str = Field("127.0.0.1", min_length=1)
    port: Port = 11112
    ae_title: AeTitle = "SONOEYE"
    quiet_seconds: float = Field(20, ge=0, le=86400)
    tls: Tls | None = None

    @model_validator(mode="after")
    def _knows_its_peers(self) -> Self:
        if self.tls and not (self.tls.certificate and self.tls.authority):
            raise ValueError("the listener's tls needs certificate, key and authority")
        return self


class Alerts(Section):
    to: tuple[SecretStr, ...] = Field(min_length=1)
    """Apprise addresses, which may hold passwords."""
    escalate_to: tuple[SecretStr, ...] = ()
    console_url: HttpUrl
    """The console as a clinician's browser reaches it."""
    repeat_minutes: float = Field(15, gt=0)
    escalate_after_minutes: float = Field(30, ge=0)


class Reports(Section):
    language: Language = "en"
    wording: FilePath | None = None
    phrases: FilePath | None = None
    """The site's own phrases, for reading the reports that its clinicians wrote."""

    def site_phrases(self) -> SitePhrases:
        return SitePhrases.load(self.phrases)

    def words(self) -> Wording:
        words = load_wording(self.language, self.wording)
        if not can_draw(repr(words)):
            raise WrongCallError("the reports' pictures need the Noto Sans CJK font: install it")
        return words


class Storage(Section):
    keep_days: float = Field(30, ge=0)
    least_free_mb: int = Field(1024, ge=0)


class Console(Section):
    host: str = Field("127.0.0.1", min_length=1)
    port: Port = 8080
    idle_minutes: float = Field(30, gt=0)
    metrics_token: SecretStr | None = Field(None, min_length=16)
    names: tuple[str, ...] = ()
    """Host names that browsers use for it, beside its addresses and localhost."""
    certificate: FilePath | None = None
    key: FilePath | None = None

    @model_validator(mode="before")
    @classmethod
    def _has_no_shared_password(cls, given: object) -> object:
        if isinstance(given, dict) and "password" in given:
            raise ValueError("users replace the password: delete it, and run `users add`")
        return given

    @model_validator(mode="after")
    def _has_whole_certificate(self) -> Self:
        if bool(self.certificate) != bool(self.key):
            raise ValueError("HTTPS needs both certificate and key")
        return self


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_nested_delimiter="__", extra="forbid", frozen=True
    )

    data_dir: Path = Path("sonoeye-data")
    model: Model = Model()
    listener: Listening = Listening()
    senders: list[Sender] = []
    destinations: list[Destination] = []
    archives: list[Source] = []
    reports: Reports = Reports()
    alerts: Alerts | None = None
    storage: Storage = Storage()
    console: Console = Console()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        *_: PydanticBaseSettingsSource,
        **__: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @model_validator(mode="after")
    def _is_closed(self) -> Self:
        if not is_loopback(self.listener.host) and not self.senders:
            raise ValueError(f"to listen on {self.listener.host}, list the scanners as [[senders]]")
        names = [peer.name for peer in (*self.destinations, *self.archives)]
        if len(set(names)) < len(names):
            raise ValueError("two destinations or archives have the same name")
        return self

    @property
    def forms(self) -> set[Form]:
        taken = {form for peer in self.destinations for form in peer.takes}
        return {form for form in Form if form in taken} or set(DEFAULT_FORMS)


def load_settings(path: Path | None) -> Settings:
    try:
        values = _anchored(tomllib.loads(path.read_text("utf-8-sig")), path.parent) if path else {}
        if faults := list(_unknown_variables()):
            raise WrongCallError("\n".join(faults))
        return Settings(**values)
    except ValidationError as error:
        raise WrongCallError("\n".join(explain(error, Settings))) from None
    except SettingsError as error:
        raise WrongCallError(f"{error}: a list in a variable must be JSON") from None
    except (OSError, ValueError) as error:
        raise WrongCallError(f"{path}: {error}") from None


def _anchored(value: Any, folder: Path, key: str = "") -> Any:
    """Paths are relative to the settings file, wherever the command was typed."""
    if isinstance(value, dict):
        return {name: _anchored(inner, folder, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_anchored(inner, folder) for inner in value]
    is_path = key in _PATHS and isinstance(value, str)
    return (folder / Path(value).expanduser()).absolute() if is_path else value


def _unknown_variables() -> Iterator[str]:
    known = [f"{PREFIX}{name}".upper() for name in Settings.model_fields]
    for name in os.environ:
        ours = name.startswith(PREFIX) and not name.startswith(f"{PREFIX}TEST_")
        if ours and name.partition("__")[0] not in (*known, f"{PREFIX}CONFIG"):
            keys = [PREFIX + key.replace(".", "__").upper() for key in _keys(Settings)]
            yield f"{name} is not a setting{_nearest(name, keys)}"


def explain(error: ValidationError, model: type[BaseModel]) -> Iterator[str]:
    for fault in error.errors():
        key = ".".join(str(part) for part in fault["loc"] if isinstance(part, str))
        if fault["type"] == "extra_forbidden":
            yield f"{key} is not a setting{_nearest(key, list(_keys(model)))}"
        else:
            yield ": ".join(filter(None, (key, fault["msg"].removeprefix("Value error, "))))


def _keys(model: type[BaseModel]) -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield name
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from (f"{name}.{key}" for key in _keys(kind))


def _nearest(key: str, keys: list[str]) -> str:
    same = [known for known in keys if known.lower() == key.lower()]
    return "".join(f": did you mean {k}?" for k in same or get_close_matches(key, keys, 1, 0.5))
