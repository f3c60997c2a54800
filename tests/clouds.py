"""Mocks of AWS and Google Cloud. The aws command's own library checks each signature."""

import base64
import hashlib
import json
import re
import struct
import subprocess
import time
import urllib.parse
import warnings
import zlib

from models import Model, claude_events

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)
    import awscli  # noqa: F401 (it makes its own copy of botocore importable)
    from botocore.auth import S3SigV4Auth, SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

KEY_ID, SECRET_KEY, SESSION = "ASIAFAKE0123456789", "fake/aws+secret-8c1f77e2", "fake/session+token-40b7aa=="
API_KEY, REFRESH, ACCESS = "fake-cloud-api-key-19d3", "fake-refresh-6e0c55", "fake-access-b2e971"
SECRETS = [KEY_ID, SECRET_KEY, SESSION, API_KEY, REFRESH, ACCESS, "PRIVATE KEY-----\nMII"]
EXPORTED = {"Version": 1, "AccessKeyId": KEY_ID, "SecretAccessKey": SECRET_KEY, "SessionToken": SESSION}
SIGNATURE = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(\w+)/\d+/(.+)/(.+)/aws4_request, SignedHeaders=(.+), Signature=(.+)"
)


def frame(event):
    """One message of an AWS event stream."""
    fields = {b":event-type": b"chunk", b":content-type": b"application/json", b":message-type": b"event"}
    head = b"".join(bytes([len(key)]) + key + struct.pack(">BH", 7, len(text)) + text for key, text in fields.items())
    body = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    message = struct.pack(">II", 16 + len(head) + len(body), len(head))
    message += struct.pack(">I", zlib.crc32(message)) + head + body
    return message + struct.pack(">I", zlib.crc32(message))


def unpadded(text):
    return base64.urlsafe_b64decode(text + "==")


class Cloud(Model):
    """Adds (host, path, proof, headers) to `accepted`. The proof is a signature's scope, "token" or "key"."""

    def answer(self):
        host, path = self.headers["Host"], self.path.partition("?")[0]
        if host == "oauth2.googleapis.com":
            self.google_token(dict(urllib.parse.parse_qsl(self.body.decode())))
        elif host.startswith("portal.sso.") and self.headers["x-amz-sso_bearer_token"] != API_KEY:
            self.json({"message": "ended"}, 401, x_amzn_ErrorType="UnauthorizedException")
        elif host.startswith("portal.sso."):
            names = {"accessKeyId": KEY_ID, "secretAccessKey": SECRET_KEY, "sessionToken": SESSION}
            self.json({"roleCredentials": {**names, "expiration": int(time.time() + 3600) * 1000}})
        elif proof := self.proof():
            self.server.accepted.append((host, self.path, proof, self.headers))
            self.s3(path) if proof.endswith("/s3") else self.serve(path)
        else:
            self.json({"message": "not taken"}, 403, x_amzn_ErrorType="ExpiredTokenException")

    def json(self, value, status=200, **headers):
        self.reply(json.dumps(value).encode(), status, Content_Type="application/json", **headers)

    def proof(self):
        given = self.headers["Authorization"] or ""
        if any(API_KEY in value for value in self.headers.values()):
            return "key"
        if given == f"Bearer {ACCESS}":
            return "token"
        if not (found := SIGNATURE.fullmatch(given)):
            return None
        key_id, region, service, names, signature = found.groups()
        names = names.split(";")
        must_be_signed = {"host"} | {name.lower() for name in self.headers if name.lower().startswith("x-amz-")}
        headers = {name: ",".join(self.headers.get_all(name)) for name in names}
        request = AWSRequest(self.command, f"https://{self.headers['Host']}{self.path}", headers, self.body)
        request.context["timestamp"] = self.headers["X-Amz-Date"]
        checker = (S3SigV4Auth if service == "s3" else SigV4Auth)(Credentials(KEY_ID, SECRET_KEY), service, region)
        expected = checker.signature(checker.string_to_sign(request, checker.canonical_request(request)), request)
        hashes = [hashlib.sha256(self.body).hexdigest()] + ["UNSIGNED-PAYLOAD"] * (service == "s3")
        is_whole = must_be_signed <= set(names) and self.headers["X-Amz-Content-SHA256"] in hashes
        is_ours = (key_id, self.headers["X-Amz-Security-Token"], signature) == (KEY_ID, SESSION, expected)
        return f"{region}/{service}" if is_whole and is_ours else None

    def google_token(self, form):
        if "assertion" in form:
            text, _, signature = form["assertion"].rpartition(".")
            (self.server.root / "signature").write_bytes(unpadded(signature))
            check = ["openssl", "dgst", "-sha256", "-prverify", "account.pem", "-signature", "signature"]
            claims = json.loads(unpadded(text.split(".")[1]))
            is_valid = (
                subprocess.run(check, input=text.encode(), cwd=self.server.root, capture_output=True).returncode == 0
                and (claims["iss"], claims["aud"]) == ("robot@example.org", "https://oauth2.googleapis.com/token")
                and claims["iat"] <= time.time() < claims["exp"]
            )
        else:
            is_valid = form == dict(grant_type="refresh_token", client_id="i", client_secret="s", refresh_token=REFRESH)
        if is_valid:
            self.json({"access_token": ACCESS, "expires_in": 3599})
        else:
            self.json({"error": "invalid_grant"}, 400)

    def serve(self, path):
        if path == "/model/slow/invoke-with-response-stream":
            self.reply(b"first", Content_Type="application/vnd.amazon.eventstream", **{"Content-Length": 11})
            self.wfile.write(b"second" if self.server.heard.wait(60) else b"waited")
        elif path.endswith("/invoke-with-response-stream"):
            frames = b"".join(map(frame, claude_events({"model": "m", **json.loads(self.body)})))
            self.reply(frames, Content_Type="application/vnd.amazon.eventstream")
        elif path.endswith(":streamRawPredict"):
            self.path, self.body = "/messages", json.dumps({"model": "m", **json.loads(self.body)})
            super().answer()
        elif path.endswith("/inference-profiles"):
            self.json({"inferenceProfileSummaries": []})
        elif path.endswith("/echo"):
            self.json(dict(self.headers))
        elif self.headers["X-Amz-Target"]:
            self.json({"TableNames": ["orders"]})
        elif self.headers["Host"].startswith("sts."):
            result = "<GetCallerIdentityResult><Account>4711</Account></GetCallerIdentityResult>"
            self.reply(f"<GetCallerIdentityResponse>{result}</GetCallerIdentityResponse>".encode())
        else:
            super().answer()

    def s3(self, path):
        objects, key = self.server.objects, urllib.parse.unquote(path)
        if source := self.headers["x-amz-copy-source"]:
            objects[key] = objects["/" + urllib.parse.unquote(source).partition("/")[2]]
            self.reply(b"<CopyObjectResult/>")
        elif self.command == "PUT":
            objects[key] = self.body
            self.reply(b"")
        elif key not in objects:
            quoted = f"{SESSION} {SESSION.encode().hex(' ')}"
            self.reply(f"<Error><Code>NoSuchKey</Code><Message>{quoted}</Message></Error>".encode(), 404)
        elif wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or ""):
            self.reply(objects[key][int(wanted[1]):int(wanted[2] or len(objects[key])) + 1], 206)
        else:
            self.reply(objects[key], Last_Modified=self.date_time_string())
