"""Credentials, regions and endpoints from the files of the AWS tools."""

import hashlib
import json
import os
import re
import sys
import time
from datetime import UTC, datetime

import pytest
from mock_store import Response, document, element
from support import numbered

import recshard

URL = "s3://bucket/data"
PROCESS = """
import datetime, json, os, pathlib, sys
calls = pathlib.Path(sys.argv[0]).with_name("calls")
with calls.open("a") as log:
    log.write("x")
expiry = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(seconds=int(sys.argv[1]))
keys = {"AccessKeyId": f"key{len(calls.read_text())}", "SecretAccessKey": "dummy"}
print(json.dumps({"Version": 1, "Expiration": expiry.isoformat(), **keys}))
"""


@pytest.fixture
def config(store, monkeypatch, tmp_path):
    """The path of the config file. The environment has an endpoint, but no keys or region."""
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    # Whatever is meant for AWS itself ends at the mock.
    for name in ("HTTPS_PROXY", "AWS_EC2_METADATA_SERVICE_ENDPOINT"):
        monkeypatch.setenv(name, store.endpoint)
    return tmp_path / "aws-config"


def signer(store):
    """The key and the region of the last request."""
    signature = store.requests[-1].headers["Authorization"]
    return re.search(r"Credential=([^/]+)/\d+/([^/]+)/", signature).groups()


def use_process(config, lifetime):
    script = config.with_name("process.py")
    script.write_text(PROCESS)
    config.write_text(f"[default]\ncredential_process = {sys.executable} {script} {lifetime}\n")


@pytest.mark.parametrize(
    "endpoint", ["endpoint_url = {}", "services = own\n[services own]\ns3 =\n  endpoint_url = {}"]
)
def test_a_profile_gives_what_the_environment_does_not(store, config, monkeypatch, endpoint):
    config.write_text(f"[profile work]\nregion = eu-west-3\n{endpoint.format(store.endpoint)}\n")
    keys = "[work]\naws_access_key_id = filed\naws_secret_access_key = dummy\n"
    config.with_name("aws-credentials").write_text(keys)
    monkeypatch.setenv("AWS_PROFILE", "work")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert list(recshard.convert(numbered(9), URL)) == numbered(9)
    assert signer(store) == ("filed", "eu-west-3")
    for name, value in store.environment.items():
        monkeypatch.setenv(name, value)
    recshard.open(URL)
    assert signer(store) == ("dummy", "us-east-1")


def test_credentials_of_a_process_are_renewed_before_they_expire(store, config):
    use_process(config, lifetime=2)
    dataset = recshard.convert(numbered(9), URL)
    before = signer(store)
    time.sleep(1.1)
    assert list(dataset) == numbered(9) and signer(store) != before


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_credentials_are_kept_and_a_forked_child_gets_its_own(store, config):
    use_process(config, lifetime=3600)
    dataset = recshard.convert(numbered(9), URL)
    assert list(dataset) == numbered(9) and signer(store)[0] == "key1"
    if (child := os.fork()) == 0:
        try:
            os._exit(int(list(dataset) != numbered(9)))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0 and signer(store)[0] == "key2"


def use_sso(store, config, monkeypatch):
    config.write_text(
        "[default]\nsso_session = work\nsso_account_id = 123456789012\nsso_role_name = Reader\n"
        f"[sso-session work]\nsso_region = us-east-1\nsso_start_url = {store.endpoint}\n"
    )
    cache = config.parent / ".aws/sso/cache"
    cache.mkdir(parents=True)
    login = {"accessToken": "dummy-login", "expiresAt": "2099-01-01T00:00:00Z"}
    (cache / f"{hashlib.sha1(b'work').hexdigest()}.json").write_text(json.dumps(login))
    monkeypatch.setenv("AWS_ENDPOINT_URL_SSO", store.endpoint)


def test_an_sso_login_is_exchanged_for_credentials(store, config, monkeypatch):
    use_sso(store, config, monkeypatch)
    role = {"accessKeyId": "from-sso", "secretAccessKey": "dummy", "sessionToken": "session"}
    role["expiration"] = int(time.time() + 3600) * 1000
    store.hook = lambda request: (
        Response(body=json.dumps({"roleCredentials": role}).encode())
        if request.headers.get("x-amz-sso_bearer_token") == "dummy-login"
        else store.apply(request)
    )
    assert list(recshard.convert(numbered(9), URL)) == numbered(9)
    assert signer(store)[0] == "from-sso"
    assert store.requests[-1].headers["x-amz-security-token"] == "session"


def test_missing_credentials_are_an_error_with_the_remedy(store, config):
    with pytest.raises(recshard.StorageError, match="(?s)no AWS credentials.*AWS_PROFILE"):
        recshard.open(URL)
    assert not store.requests


KEYS = "[{0}]\naws_access_key_id = {0}\naws_secret_access_key = dummy\n"
ROLE = "arn:aws:iam::123456789012:role/reader"


def use_keys(config, *profiles):
    config.with_name("aws-credentials").write_text("".join(map(KEYS.format, profiles)))


def test_empty_variables_count_as_unset(store, config, monkeypatch):
    config.write_text(f"[default]\nregion = eu-west-3\nendpoint_url = {store.endpoint}\n")
    use_keys(config, "default")
    names = """ACCESS_KEY_ID SECRET_ACCESS_KEY SESSION_TOKEN REGION DEFAULT_REGION PROFILE
        DEFAULT_PROFILE ENDPOINT_URL ENDPOINT_URL_S3 ALLOW_HTTP SKIP_SIGNATURE TIMEOUT MAX_ATTEMPTS
        PROXY_URL"""
    for name in [f"AWS_{name}" for name in names.split()] + ["RECSHARD_RETRY_SECONDS"]:
        monkeypatch.setenv(name, "")
    assert list(recshard.convert(numbered(9), URL)) == numbered(9)
    assert signer(store) == ("default", "eu-west-3")


@pytest.mark.parametrize("variable", ["AWS_PROFILE", "AWS_DEFAULT_PROFILE"])
@pytest.mark.parametrize("profiles", [[], ["default"]])
def test_an_unknown_profile_is_an_error(store, config, monkeypatch, variable, profiles):
    use_keys(config, *profiles)
    use_service(store, config, monkeypatch, "sts")
    monkeypatch.setenv(variable, "mistyped")
    with pytest.raises(recshard.StorageError, match=f'{variable} is "mistyped"'):
        recshard.open(URL)
    assert not store.requests


def test_the_default_profile_comes_first_as_in_boto3(store, config, monkeypatch):
    use_keys(config, "default", "one", "two")
    config.write_text("[profile two]\nregion = eu-west-3\n")
    monkeypatch.setenv("AWS_PROFILE", "one")
    monkeypatch.setenv("AWS_DEFAULT_PROFILE", "two")
    recshard.convert(numbered(9), URL)
    assert signer(store) == ("two", "eu-west-3")


def use_service(store, config, monkeypatch, service, lifetime=3600):
    """Has `service` issue the key `issued`. Returns a list of the answers that it gives first."""
    failures = []
    # An empty variable must not hide the service.
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "")
    if service == "sts":
        config.with_name("token").write_text("dummy")
        monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(config.with_name("token")))
        monkeypatch.setenv("AWS_ROLE_ARN", ROLE)
    elif service == "sso":
        use_sso(store, config, monkeypatch)
    else:
        monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", "")
        monkeypatch.setenv("AWS_ROLE_ARN", "")
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{store.endpoint}/credentials")

    def hook(request):
        if request.key.startswith("bucket"):
            return store.apply(request)
        if failures:
            return failures.pop()
        expiry = time.time() + lifetime
        keys = {"AccessKeyId": "issued", "SecretAccessKey": "dummy", "SessionToken": "dummy"}
        keys["Expiration"] = datetime.fromtimestamp(expiry, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if service == "sts":
            keys = element("Credentials", *(element(*pair) for pair in keys.items()))
            action = "AssumeRoleWithWebIdentity"
            return document(f"{action}Response", element(f"{action}Result", keys))
        if service == "sso":
            keys = {name[0].lower() + name[1:]: value for name, value in keys.items()}
            keys = {"roleCredentials": keys | {"expiration": int(expiry * 1000)}}
        return Response(body=json.dumps(keys | {"Token": "dummy"}).encode())

    store.hook = hook
    return failures


@pytest.mark.parametrize("service", ["sts", "sso", "container"])
def test_an_outage_of_the_issuer_is_outlasted_at_the_start_and_at_a_renewal(
    store, config, monkeypatch, service
):
    failures = use_service(store, config, monkeypatch, service, lifetime=0)
    throttled = document(
        "ErrorResponse", element("Error", element("Code", "Throttling")), status=400
    )
    failures += [Response(503), None, throttled]
    dataset = recshard.convert(numbered(9), URL)
    assert not failures
    failures += [Response(500), Response(429)]
    assert list(dataset) == numbered(9) and not failures
    assert signer(store)[0] == "issued"


def test_a_refusal_by_the_issuer_is_not_retried_and_an_outage_not_for_ever(
    store, config, monkeypatch
):
    failures = use_service(store, config, monkeypatch, "sts")
    failures += [Response(403)]
    with pytest.raises(recshard.StorageError, match="log in again"):
        recshard.open(URL)
    assert len(store.requests) == 1
    failures += [Response(503)] * 99
    monkeypatch.setenv("RECSHARD_RETRY_SECONDS", "0.1")
    with pytest.raises(recshard.StorageError, match="is down"):
        recshard.open(URL)


def test_a_profile_from_aws_login_is_refused_with_what_works(store, config, monkeypatch):
    config.write_text("[default]\nlogin_session = arn:aws:iam::123456789012:user/someone\n")
    use_service(store, config, monkeypatch, "sts")
    with pytest.raises(recshard.StorageError, match="`aws login`.*export-credentials"):
        recshard.open(URL)
    assert not store.requests


@pytest.mark.parametrize(
    ("region", "is_virtual", "host"),
    [
        ("cn-north-1", "", "s3.cn-north-1.amazonaws.com.cn"),
        ("cn-northwest-1", "true", "bucket.s3.cn-northwest-1.amazonaws.com.cn"),
        ("eusc-de-east-1", "", "s3.eusc-de-east-1.amazonaws.eu"),
        ("us-gov-west-1", "", "s3.us-gov-west-1.amazonaws.com"),
    ],
)
def test_a_region_gets_the_host_of_its_partition(
    store, config, monkeypatch, region, is_virtual, host
):
    use_keys(config, "default")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setenv("AWS_REGION", region)
    monkeypatch.setenv("AWS_VIRTUAL_HOSTED_STYLE_REQUEST", is_virtual)
    monkeypatch.setenv("RECSHARD_RETRY_SECONDS", "0.001")
    # The mock is the proxy, and refuses to connect.
    with pytest.raises(recshard.StorageError, match=f"https://{host}/"):
        recshard.open(URL)
