"""An archive that answers C-FIND and C-GET, and misbehaves when it is told to."""

import threading

from pynetdicom import AE, AllStoragePresentationContexts, evt
from pynetdicom.sop_class import (
    StudyRootQueryRetrieveInformationModelFind,
    StudyRootQueryRetrieveInformationModelGet,
)

from dicom_node.attributes import item
from tests.support.tools import free_port

_PENDING, _OUT_OF_RESOURCES = 0xFF00, 0xA700


class ScriptedArchive:
    def __init__(self):
        self.port, self._objects, self._closing = free_port(), [], threading.Event()
        self.stall_after = None
        """How many objects of a series it sends before it goes silent."""
        self.result_limit = None
        """How many studies it lists before it fails."""
        self._ae = AE("ARCHIVE")
        self._ae.add_supported_context(StudyRootQueryRetrieveInformationModelFind)
        self._ae.add_supported_context(StudyRootQueryRetrieveInformationModelGet)
        for context in AllStoragePresentationContexts:
            self._ae.add_supported_context(context.abstract_syntax, scp_role=True, scu_role=False)

    def __enter__(self):
        handlers = [(evt.EVT_C_FIND, self._find), (evt.EVT_C_GET, self._get)]
        self._ae.start_server(("127.0.0.1", self.port), block=False, evt_handlers=handlers)
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._ae.shutdown()

    def settings(self):
        return {"name": "archive", "ae_title": "ARCHIVE", "host": "127.0.0.1", "port": self.port}

    def hold(self, objects):
        self._objects += objects

    def _matching(self, query):
        since, dash, until = query.get("StudyDate", "").partition("-")
        keys = "PatientID", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"
        return [
            found
            for found in self._objects
            if all(query.get(key) in (None, "", found.get(key)) for key in keys)
            if since <= found.StudyDate <= ((until if dash else since) or "9")
        ]

    def _find(self, event):
        query = event.identifier
        level = query.QueryRetrieveLevel
        unique = {"STUDY": "StudyInstanceUID", "SERIES": "SeriesInstanceUID"}[level]
        matches = {found[unique].value: found for found in self._matching(query)}
        for count, found in enumerate(matches.values()):
            if level == "STUDY" and count == self.result_limit:
                yield _OUT_OF_RESOURCES, None
                return
            yield _PENDING, item(**{e.keyword: found.get(e.keyword, "") for e in query})

    def _get(self, event):
        yield len(matches := self._matching(event.identifier))
        for count, found in enumerate(matches):
            if count == self.stall_after:
                self._closing.wait()
            yield _PENDING, found
