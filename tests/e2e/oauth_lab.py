"""A mock OAuth server, as an `app` for network_lab's sites. Like the real ones, it rotates refresh tokens,
ends a login whose old refresh token comes again, and answers at more paths than its clients use."""

import base64
import json
import secrets
import threading
import time
import urllib.parse

MARK = "REAL"  # in the secret part of each token and code


def segment(value):
    return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")


def claims_of(token):
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))


class OAuth:
    def __init__(self, claims=None, extra=None, jwt=True):
        self.claims = claims or {"email": "user@example.test", "org": {"id": "org-1"}}
        self.extra = extra or {}
        self.jwt = jwt
        self.issued = []  # every secret
        self.codes = set()
        self.access = set()
        self.refresh = set()
        self.grants = []  # the grant type of each request
        self.reuses = 0
        self.lock = threading.Lock()

    def secret(self, kind):
        self.issued.append(f"{MARK}{kind}{secrets.token_hex(20)}")
        return self.issued[-1]

    def signed(self, kind):
        # The first tokens are about to expire, so that a client that reads them refreshes.
        claims = {**self.claims, "exp": int(time.time()) + (86400 if "refresh_token" in self.grants else 60)}
        return f"{segment({'alg': 'RS256'})}.{segment(claims)}.{self.secret(kind)}"

    def new_code(self):
        self.codes.add(code := self.secret("code"))
        return code

    def redirect_for(self, url):
        """Where the browser is sent once the user has agreed."""
        query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(url).query))
        return query["redirect_uri"] + "?" + urllib.parse.urlencode({"code": self.new_code(), "state": query["state"]})

    def is_logged_in(self, request):
        return request.headers.get("Authorization", "").removeprefix("Bearer ") in self.access

    def tokens(self):
        self.access = {access := self.signed("access") if self.jwt else self.secret("access")} | self.access
        self.refresh.add(refresh := self.secret("refresh"))
        return {"access_token": access, "refresh_token": refresh, "id_token": self.signed("id"),
                "token_type": "Bearer", "expires_in": 86400, **self.extra}  # fmt: skip

    def grant(self, form):
        self.grants.append(form.get("grant_type"))
        if form.get("grant_type", "").endswith("token-exchange"):
            return 200, {"access_token": self.secret("key")}
        kept, given = (self.codes, form["code"]) if "code" in form else (self.refresh, form.get("refresh_token"))
        if given not in kept:
            self.reuses += given in self.issued
            return 400, {"error": "invalid_grant", "error_description": f"no such grant: {given}"}
        kept.remove(given)
        if kept is self.refresh:
            self.access.clear()
        return 200, self.tokens()

    def __call__(self, request):
        url = urllib.parse.urlsplit(request.path)
        action = url.path.lower().rstrip("/").rsplit("/", 1)[-1]
        if action not in ("token", "revoke", "create_api_key"):
            return False
        is_json = request.body.startswith(b"{")
        form = json.loads(request.body) if is_json else dict(urllib.parse.parse_qsl(request.body.decode("latin-1") or url.query))
        with self.lock:
            if action == "token":
                status, answer = self.grant(form)
            elif action == "revoke":
                status, answer = 200 if form["token"] in self.refresh | self.access else 400, {}
                self.refresh.discard(form["token"])
            else:
                status, answer = (200, {"raw_key": self.secret("key")}) if self.is_logged_in(request) else (401, {})
        if request.headers["Accept"] == "application/x-www-form-urlencoded":
            request.reply(urllib.parse.urlencode(answer).encode(), status, [("Content-Type", request.headers["Accept"])])
        else:
            request.reply(json.dumps(answer).encode(), status, [("Content-Type", "application/json")])
        return True
