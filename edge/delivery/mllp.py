"""Sends HL7 messages over MLLP. Each counts as delivered only once it is acknowledged."""

import asyncio
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager

import hl7
from hl7.mllp import InvalidBlockError, open_hl7_connection

from dicom_node.network.peers import Destination
from dicom_node.network.sending import Answer, StoreOutcome, UnreachableError

_OUTCOMES = {
    **dict.fromkeys(("AA", "CA"), StoreOutcome.STORED),
    **dict.fromkeys(("AE", "CR"), StoreOutcome.REFUSED),
    **dict.fromkeys(("AR", "CE"), StoreOutcome.TRY_AGAIN),
}
"""By acknowledgement code (HL7 v2.5.1, 2.9). AR and CE are given for the receiver's own trouble."""
_NO_ANSWER = (OSError, EOFError, ValueError, LookupError, InvalidBlockError, hl7.HL7Exception)


def connect(peer: Destination) -> None:
    """Opens a connection, and sends nothing."""
    with _connection(peer):
        pass


def send_messages(
    peer: Destination, messages: Sequence[str], is_wanted: Callable[[str], bool]
) -> Generator[Answer, None, None]:
    """Yields an answer for each message. Each has a connection, as many receivers expect."""
    for message in messages:
        with _connection(peer) as exchange:
            if not is_wanted(message):
                yield Answer(StoreOutcome.NOT_SENT)
                continue
            try:
                answer = _answer(hl7.parse(message), hl7.parse(exchange(message)))
            except _NO_ANSWER:
                yield Answer(StoreOutcome.TRY_AGAIN, "it broke off, or gave no acknowledgement")
                return
        yield answer


@contextmanager
def _connection(peer: Destination) -> Iterator[Callable[[str], str]]:
    """Yields a function that sends one message, and returns the reply."""
    with asyncio.Runner() as runner:
        try:
            tls = peer.tls.context(server=False) if peer.tls else None
            opening = open_hl7_connection(peer.host, peer.port, ssl=tls)
            reader, writer = runner.run(asyncio.wait_for(opening, peer.timeout_seconds))
        except OSError as error:
            cause = error.strerror or type(error).__name__
            raise UnreachableError(f"no connection to {peer.host}:{peer.port}: {cause}") from error

        async def exchange(message: str) -> str:
            async with asyncio.timeout(peer.timeout_seconds):
                writer.writeblock(message.encode())
                await writer.drain()
                return str((await reader.readblock()).decode(errors="replace"))

        try:
            yield lambda message: runner.run(exchange(message))
        finally:
            writer.transport.abort()


def _answer(sent: hl7.Message, reply: hl7.Message) -> Answer:
    """The reply's own text is left out, since it may name the patient."""
    code = reply["MSA.F1"]
    if reply["MSA.F2"] != sent["MSH.F10"] or code not in _OUTCOMES:
        return Answer(StoreOutcome.TRY_AGAIN, "its acknowledgement was not for this message")
    outcome = _OUTCOMES[code]
    return Answer(outcome, "" if outcome is StoreOutcome.STORED else f"it answered {code}")
