import io
import json
import os
import subprocess
import time

import httpx
from pydicom import dcmread
from pynetdicom import AE, AllStoragePresentationContexts, evt
from pynetdicom.sop_class import Verification

from tests.support.tools import free_port, is_open, tool, until


class ScriptedPacs:
    """`answer` is given each object, and returns a status, "abort", or seconds to stall."""

    def __init__(self, refuses=()):
        self.port, self.received, self.answer = free_port(), [], lambda result: 0
        self._ae = AE("PACS")
        self._ae.maximum_pdu_size = 0
        for uid in (Verification, *(c.abstract_syntax for c in AllStoragePresentationContexts)):
            if uid not in refuses and uid.name.startswith(("Verif", "Secon", "Compr", "Encap")):
                self._ae.add_supported_context(uid)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        handlers = [(evt.EVT_C_STORE, self._store)]
        self._ae.start_server(("127.0.0.1", self.port), block=False, evt_handlers=handlers)

    def stop(self):
        self._ae.shutdown()

    def settings(self, **more):
        return {"name": "pacs", "ae_title": "PACS", "host": "127.0.0.1", "port": self.port} | more

    def reports(self):
        return [result for result in self.received if result.Modality == "SR"]

    def _store(self, event):
        result = dcmread(io.BytesIO(event.encoded_dataset()), stop_before_pixels=True)
        result.digest = hash(event.encoded_dataset())
        answer = self.answer(result)
        if answer == "abort":
            event.assoc.abort()
            return 0xC000
        if isinstance(answer, float):
            time.sleep(answer)
            answer = 0
        if answer == 0:
            self.received.append(result)
        return answer


class Orthanc:
    def __init__(self, folder, **configuration):
        self.port, self.http_port, self._folder = free_port(), free_port(), folder
        self.url = f"http://127.0.0.1:{self.http_port}"
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)
        self._configuration = {
            "StorageDirectory": str(folder),
            "IndexDirectory": str(folder),
            "DicomAet": "ORTHANC",
            "DicomPort": self.port,
            "HttpPort": self.http_port,
            "Plugins": ["/usr/share/orthanc/plugins/libOrthancDicomWeb.so"],
        } | configuration

    def __enter__(self):
        self._folder.mkdir(parents=True)
        (file := self._folder / "orthanc.json").write_text(json.dumps(self._configuration))
        with (self._folder / "log").open("w") as log:
            environment = os.environ | {"TCP_NODELAY": "1"}
            self._process = subprocess.Popen([tool("Orthanc"), file], stderr=log, env=environment)
        until(lambda: is_open(self.http_port))
        return self

    def __exit__(self, *_):
        self.http.close()
        self._process.kill()
        self._process.wait()

    def settings(self, **more):
        return {
            "name": "pacs",
            "ae_title": "ORTHANC",
            "host": "127.0.0.1",
            "port": self.port,
        } | more

    def know(self, node):
        modality = {"AET": "SONOEYE", "Host": "127.0.0.1", "Port": node.port}
        self.http.put("/modalities/node", json=modality).raise_for_status()

    def upload(self, *files):
        for data in files:
            self.http.post("/instances", content=data).raise_for_status()

    def objects(self):
        files = (
            self.http.get(f"/instances/{id}/file") for id in self.http.get("/instances").json()
        )
        return [dcmread(io.BytesIO(file.content)) for file in files]
