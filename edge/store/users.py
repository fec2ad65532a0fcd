"""The console's users, and their sessions. Neither a password nor a session's key is kept."""

import hashlib
import secrets
import sqlite3
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from edge.settings import is_loopback
from edge.store.database import Store, StoreError
from sonoeye_runtime.errors import WrongCallError

MIN_PASSWORD, MAX_PASSWORD = 12, 256
MAX_NAME = 64
_TOUCH_SECONDS = 20
_HASHER = PasswordHasher()


class Role(StrEnum):
    CLINICIAN = "clinician"
    OPERATOR = "operator"


@dataclass(frozen=True)
class User:
    name: str
    role: Role


@dataclass(frozen=True)
class Users:
    db: Store

    def all(self) -> list[User]:
        return self.db.records(User, "SELECT name, role FROM users ORDER BY id")

    def add(self, name: str, role: Role, password: str, actor: str) -> None:
        name, hashed = " ".join(name.split()), _hashed(password)
        # It goes into reports as a DICOM person name, where these two are delimiters.
        if not 0 < len(name) <= MAX_NAME or not name.isprintable() or {"\\", "="} & set(name):
            raise WrongCallError(f"a name has 1 to {MAX_NAME} characters, and neither \\ nor =")
        with self.db.transaction():
            if self.db.value("SELECT 1 FROM users WHERE id = ?", _id(name)):
                raise WrongCallError(f"there is a user {name} already")
            self.db.insert("users", id=_id(name), name=name, role=role, password_hash=hashed)
            self.db.audit(None, actor, "add user", f"{name}, {role}")

    def change_password(self, name: str, password: str, actor: str) -> None:
        """Also signs the user out everywhere."""
        hashed = _hashed(password)
        with self.db.transaction():
            self.db.audit(None, actor, "change password", self.named(name).name)
            self.db.update("users", _id(name), password_hash=hashed)
            self.db.rows("DELETE FROM sessions WHERE user_id = ?", _id(name))

    def remove(self, name: str, actor: str) -> None:
        with self.db.transaction():
            self.db.audit(None, actor, "remove user", self.named(name).name)
            self.db.rows("DELETE FROM users WHERE id = ?", _id(name))

    def named(self, name: str) -> User:
        found = self.db.records(User, "SELECT name, role FROM users WHERE id = ?", _id(name))
        if not found:
            raise WrongCallError(f"there is no user {name}: see `sonoeye-edge users list`")
        return found[0]

    def sign_in(self, name: str, password: str, address: str) -> str | None:
        """Returns a new session's key, or None. Either way it goes on the audit trail."""
        db, query = self.db, "SELECT password_hash FROM users WHERE id = ?"
        hashed, right = db.value(query, _id(name)), False
        with suppress(VerificationError):  # an unknown name takes as long as a wrong password
            right = _HASHER.verify(hashed or _decoy(), _normalised(password))
        with db.transaction():
            # An unknown name is not recorded, since it may be a password in the wrong field.
            known = db.value("SELECT name FROM users WHERE id = ?", _id(name))
            actor = f"{known or 'unknown'}@{address}"
            if not right or db.value(query, _id(name)) != hashed:
                db.audit(None, actor, "failed sign-in")
                return None
            key = secrets.token_urlsafe()
            db.insert("sessions", id=_digest(key), user_id=_id(name), active_at=db.now())
            db.audit(None, actor, "sign in")
        return key

    def sign_out(self, key: str, actor: str) -> None:
        with self.db.transaction():
            if self.db.rows("DELETE FROM sessions WHERE id = ? RETURNING 1", _digest(key)):
                self.db.audit(None, actor, "sign out")

    def signed_in(self, key: str, idle_seconds: float, *, active: bool) -> User | None:
        """Returns the session's user, unless it has been idle. `active` starts that time anew."""
        db, now = self.db, self.db.now()
        rows = db.rows(
            """SELECT name, role, active_at FROM sessions JOIN users ON users.id = user_id
               WHERE sessions.id = ? AND abs(? - active_at) < ?""",
            *(_digest(key), now, idle_seconds),
        )
        if rows and active and now - rows[0]["active_at"] > min(_TOUCH_SECONDS, idle_seconds / 10):
            # A full disk must not keep a clinician from reading.
            with suppress(sqlite3.OperationalError, StoreError), db.transaction(durable=False):
                db.update("sessions", _digest(key), active_at=now)
                db.rows("DELETE FROM sessions WHERE active_at < ?", now - idle_seconds)
        return User(rows[0]["name"], Role(rows[0]["role"])) if rows else None


def require_user(db: Store, host: str) -> None:
    """Refuses a console beyond loopback that nobody could sign in to."""
    if not is_loopback(host) and not Users(db).all():
        raise WrongCallError(
            f"the console shows patient data: to serve {host}, add a user with `users add`"
        )


def _id(name: str) -> str:
    return _normalised(" ".join(name.split())).casefold()


def _normalised(text: str) -> str:
    """Keyboards compose the same letter in different ways."""
    return unicodedata.normalize("NFKC", text)


def _hashed(password: str) -> str:
    if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
        raise WrongCallError(f"a password has {MIN_PASSWORD} to {MAX_PASSWORD} characters")
    return _HASHER.hash(_normalised(password))


@cache
def _decoy() -> str:
    return _HASHER.hash(secrets.token_urlsafe())


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
