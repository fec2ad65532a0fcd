"""Who may call the node, and whom it calls. These are sections of the settings."""

import re
import ssl
from enum import StrEnum
from ipaddress import ip_address
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    FilePath,
    HttpUrl,
    IPvAnyNetwork,
    SecretStr,
    model_validator,
)

from dicom_node.results.forms import DEFAULT_FORMS, Form


def _valid_title(title: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title.strip()):
        raise ValueError("an AE title is 1 to 16 ASCII characters, without a backslash")
    return title.strip()


AeTitle = Annotated[str, AfterValidator(_valid_title)]
Port = Annotated[int, Field(ge=0, le=65535)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


def _known_character_set(name: str) -> str:
    from pydicom.charset import python_encoding

    if unknown := {part.upper() for part in name.split("\\")} - python_encoding.keys():
        raise ValueError(f"{unknown.pop()} is no DICOM character set: try GBK, GB18030, ISO_IR 192")
    return name.upper()


CharacterSet = Annotated[str, AfterValidator(_known_character_set)]


class Tls(Section):
    certificate: FilePath | None = None
    key: FilePath | None = None
    authority: FilePath | None = None
    """Signs the certificates of the peers. Without it, the system's authorities are trusted."""

    @model_validator(mode="after")
    def _has_both_halves(self) -> Self:
        if bool(self.certificate) != bool(self.key):
            raise ValueError("give both certificate and key, or neither")
        return self

    def context(self, *, server: bool) -> ssl.SSLContext:
        purpose = ssl.Purpose.CLIENT_AUTH if server else ssl.Purpose.SERVER_AUTH
        context = ssl.create_default_context(purpose, cafile=self.authority)
        context.verify_mode = ssl.CERT_REQUIRED
        # Python 3.13 changes both flags, and would refuse an authority from `openssl req -x509`.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if self.certificate:
            context.load_cert_chain(self.certificate, self.key)
        return context


class Sender(Section):
    ae_title: AeTitle
    host: IPvAnyNetwork
    """An address, or a network such as 192.0.2.0/28."""
    character_set: CharacterSet | None = None

    def is_at(self, address: str) -> bool:
        found = ip_address(address)
        return (getattr(found, "ipv4_mapped", None) or found) in self.host


class Peer(Section):
    """One that the node calls."""

    name: str = Field(min_length=1)
    ae_title: AeTitle = "ANY-SCP"
    host: str | None = None
    port: Port = 104
    tls: Tls | None = None
    timeout_seconds: float = Field(30, gt=0)


class Source(Peer):
    """An archive that `pull` can ask, and that gets no results."""

    host: str = Field(min_length=1)


class Message(StrEnum):
    """The forms of a result that are not DICOM."""

    HL7 = "hl7"


class Destination(Peer):
    protocol: Literal["dicom", "hl7"] = "dicom"
    url: HttpUrl | None = None
    """A DICOMweb root, in place of host and port."""
    authorization: SecretStr | None = None
    """The value of that HTTP header."""
    token_file: FilePath | None = None
    """Holds a bearer token, which something else renews."""
    forms: tuple[Form, ...] = Field(DEFAULT_FORMS, min_length=1)
    commitment: bool = False

    @property
    def takes(self) -> tuple[Form | Message, ...]:
        return (Message.HL7,) if self.protocol == "hl7" else self.forms

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.protocol == "hl7":
            if not self.host or "port" not in self.model_fields_set:
                raise ValueError("an HL7 destination needs host and port")
            if stray := self.model_fields_set & {"url", "forms", "commitment", "ae_title"}:
                raise ValueError(f"an HL7 destination takes no {stray.pop()}")
        if bool(self.host) == bool(self.url):
            raise ValueError("give a destination either host (C-STORE) or url (STOW-RS)")
        if self.url and self.commitment:
            raise ValueError("storage commitment needs a C-STORE destination")
        if self.url and self.tls and self.url.scheme != "https":
            raise ValueError("a destination with tls needs an https url")
        if self.token_file and (self.authorization or not self.url):
            raise ValueError("token_file needs a url, and takes the place of authorization")
        return self
