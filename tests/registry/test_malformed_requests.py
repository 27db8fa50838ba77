import signal

import pytest
import requests
from helpers import finish, free_port, start

from dmreg.runners import promote, run

GOOD = b'{"dataframe_records": [{"x": 1.0}]}'
JSON = "application/json"
BAD_JSON = [b"", b"{", b"\xff\xfe\xfd", b"null", b"3", b"[]", b"{}", b"[" * 100_000, b'{"\\ud800": 1}']
BAD_JSON += [b'{"dataframe_split": 3}', b'{"dataframe_records": [3]}', b'{"instances": null}', b'{"inputs": {}}']
MALFORMED = [
    *((kind, GOOD) for kind in (None, "", ";", "text/html", f"{JSON}; charset=nothing", f"{JSON}; charset")),
    *((JSON, body) for body in BAD_JSON),
    *((kind, body) for kind in ("text/csv", "application/vnd.apache.parquet") for body in (b"", b"\xff", b'"')),
]


def test_serve_refuses_a_malformed_request_with_a_message(write):
    promote(run(write("kind: toy"), quiet=True).outcomes[0].run_id, "m")
    direct = requests.Session()
    direct.trust_env = False
    process = start("serve", "m", "--port", free_port())
    try:
        address = process.stdout.readline().strip()
        for kind, body in MALFORMED:
            answer = direct.post(address, body, headers={"Content-Type": kind})
            assert answer.status_code in (400, 415), (kind, body[:50], answer.text)
            assert len(answer.text) > 20
        answer = direct.post(address, GOOD, headers={"Content-Type": JSON})
        assert answer.json()["predictions"][0]["y"] == pytest.approx(2, abs=0.2)
    finally:
        process.send_signal(signal.SIGHUP)
        done = finish(process)
    assert done.returncode == 129
