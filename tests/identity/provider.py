"""The OpenID provider of `provider.mjs`. Tests hold its signing key too, to make tokens that it never would."""

import os
import subprocess
import time
import uuid
from functools import cache
from pathlib import Path
from urllib.parse import quote_plus

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm

from tests.support.proxy import request

INSTALLED = Path(__file__).parents[2] / ".tools/oidc"
# With characters that Basic authentication must escape.
SECRET = "client+secret:100%/of the tests"
ACCOUNTS = {
    "u1": {"email": "lead-1@example.com", "email_verified": True, "groups": ["leads"]},
    "u2": {"email": "lead-2@example.com", "email_verified": True, "groups": ["leads"]},
    "u3": {"email": "clerk@example.com", "email_verified": True, "groups": ["clerks"]},
}


@cache
def key(name):
    return rsa.generate_private_key(65537, 2048)


class Provider:
    def __enter__(self):
        if not (INSTALLED / "installed").exists():
            (pytest.fail if os.environ.get("CI") else pytest.skip)("oidc-provider is missing: run .ci/install-oidc")
        command = ["node", Path(__file__).with_suffix(".mjs"), INSTALLED]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.url = f"http://127.0.0.1:{int(self._process.stdout.readline())}"
        self._http = httpx.Client(trust_env=False, timeout=60)
        self.set(secret=SECRET, accounts=ACCOUNTS)
        self.publish("first")
        return self

    def __exit__(self, *_):
        self._http.close()
        self._process.kill()
        self._process.communicate()

    def set(self, **settings):
        return self._http.post(f"{self.url}/test", json=settings).json()

    def hits(self, path):
        return self.set().get(path, 0)

    def publish(self, *names):
        """It signs with the first."""
        jwks = [RSAAlgorithm.to_jwk(key(name), as_dict=True) | {"kid": name, "key_ops": None} for name in names]
        self.set(keys=[{name: value for name, value in jwk.items() if value} for jwk in jwks])

    async def token(self, client, resource, scope):
        form = {"grant_type": "client_credentials", "resource": resource, "scope": scope}
        response = await request("POST", f"{self.url}/token", data=form, auth=(client, quote_plus(SECRET)))
        assert response.status_code == 200, response.text
        return response.json()["access_token"]

    def minted(self, aud, /, signer="first", header=None, **claims):
        """A claim given as None is left out."""
        usual = {"iss": self.url, "aud": aud, "sub": "bot", "exp": int(time.time()) + 600, "jti": uuid.uuid4().hex}
        payload = {name: value for name, value in (usual | claims).items() if value is not None}
        return jwt.encode(payload, key(signer), "RS256", {"kid": signer} if header is None else header)
