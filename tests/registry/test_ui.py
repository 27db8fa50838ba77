"""Who can use `dmreg ui`, and how it ends."""

import html
import re
import signal
import socket
from pathlib import Path

import pytest
import requests
from helpers import client, dmreg_json, family_of, finish, free_port, have_ended, start, wait_for

from dmreg.runners import run

TOY = "kind: toy\nname: line\n"


def session():
    direct = requests.Session()
    direct.trust_env = False
    return direct


@pytest.mark.long
def test_the_ui_answers_only_to_the_secret_in_its_link(write, home):
    outcome, port = run(write(TOY), quiet=True).outcomes[0], free_port()
    experiment = client().get_run(outcome.run_id).info.experiment_id
    server = f"http://127.0.0.1:{port}"
    table = f"/get-artifact?run_uuid={outcome.run_id}&path=tables/line.json"
    opener = write('#!/bin/sh\necho "$@" >opening; mv opening opened\n', "browser")
    opener.chmod(0o755)
    process = start("ui", "--port", port, BROWSER=str(opener))
    try:
        link = process.stdout.readline().strip()
        delete = f"{server}/api/2.0/mlflow/runs/delete", None, {"run_id": outcome.run_id}
        assert session().post(*delete).status_code == 401
        token = re.fullmatch(rf"{server}/\?token=([\w-]{{43}})#/experiments/{experiment}/runs.*", link)[1]
        for path in ("/", "/?token=", "/?token=é", "/health", "/static-files/favicon.ico", "/graphql", table):
            for headers in ({}, {"Authorization": f"Bearer {token[:-1]}"}):
                assert session().get(server + path, headers=headers).status_code == 401

        browser = session()
        (redirect,) = browser.get(link).history
        assert {"HttpOnly", "SameSite=lax"} <= set(redirect.headers["set-cookie"].split("; "))
        assert browser.get(server + table, headers={"Origin": server}).json()["data"][0][-1] == "1.358e-12"
        assert browser.post(*delete, headers={"Origin": f"http://127.0.0.1:{port + 1}"}).status_code == 401
        variables = {"MLFLOW_TRACKING_URI": server, "MLFLOW_TRACKING_TOKEN": token, "DMREG_HOME": "second"}
        assert dmreg_json("run", write(TOY), **variables)["runs"][0]["run_id"] == outcome.run_id

        wait_for(Path("opened").exists)
        forward = Path(Path("opened").read_text().strip().removeprefix("file://"))
        assert (forward.stat().st_mode & 0o777, html.escape(link) in forward.read_text()) == (0o600, True)
        assert token not in f"{forward} {[one.cmdline() for one in family_of(process)]}"
    finally:
        process.terminate()
        done = finish(process)
    assert token not in done.stdout + done.stderr
    assert not any(token.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert not forward.exists()


@pytest.mark.parametrize(("how", "status"), [(signal.SIGHUP, 129), (signal.SIGKILL, -9)])
def test_the_ui_ends_with_its_command(write, tmp_path, how, status):
    run(write(TOY), quiet=True)
    port = free_port()
    process = start("ui", "--no-browser", "--port", port, TMPDIR=str(tmp_path))
    family = []
    try:
        assert session().get(process.stdout.readline().strip()).ok
        family = family_of(process)
        process.send_signal(how)
        process.wait(30)
        with socket.socket() as probe:
            assert probe.connect_ex(("127.0.0.1", port)) != 0
        assert (process.returncode, have_ended(family)) == (status, True)
    finally:
        for one in family:
            if one.is_running():
                one.kill()
        process.kill()
    assert "Traceback" not in finish(process).stderr


def test_under_nohup_the_ui_outlasts_a_hang_up(write):
    run(write(TOY), quiet=True)
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    process = start("ui", "--no-browser", "--port", free_port())
    signal.signal(signal.SIGHUP, before)
    try:
        link = process.stdout.readline().strip()
        assert session().get(link).ok
        process.send_signal(signal.SIGHUP)
        assert session().get(link).ok
    finally:
        process.terminate()
    assert finish(process).returncode == 143
