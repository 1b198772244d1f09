"""Makes up secrets and writes them as configuration files, commands and source code do."""

import base64
import json
import shlex
import string
from urllib.parse import quote
from xml.sax.saxutils import escape, quoteattr

import tomlkit
import yaml

ALNUM = string.ascii_letters + string.digits
ALPHABETS = [
    ALNUM,
    "0123456789abcdef",
    ALNUM + "+/=",
    ALNUM + "-_.",
    string.ascii_lowercase + string.digits + "!@#$%^&*(-_=+)",
    ALNUM + string.punctuation,
    ALNUM + " &;,$",
]
NAMES = (
    "db password|secret key|api key|client secret|access token|aws secret access key|smtp pass|jwt secret|github token"
    "|admin passwd|private key|secret key base|signing key|passphrase|password|mysql pwd|encryption key"
).split("|")


def secret_from(random):
    if random.random() < 0.15:
        words = random.sample(["Madeup", "walrus", "violet", "Lantern", "pickle", "orbit"], 3)
        return random.choice(" -_&;,.").join(words) + str(random.randint(10, 9999)) + random.choice(["", "!", "#"])
    body = " ".join("".join(random.choices(random.choice(ALPHABETS), k=random.randint(14, 50))).split())
    return random.choice(["", "", "", "$", "(", "&", "madeup-"]) + body + random.choice(string.digits)


def upper(name):
    return name.upper().replace(" ", "_")


def snake(name):
    return name.replace(" ", "_")


def camel(name):
    return name[0] + name.title().replace(" ", "")[1:]


def dashed(name):
    return name.replace(" ", "-")


def dump(data, **options):
    return yaml.safe_dump(data, sort_keys=False, width=1000, **options)


def in_base64(secret):
    return base64.b64encode(secret.encode()).decode()


def bare(secret):
    """For a place with no quoting, where a space or a quote would end it."""
    return "".join(each for each in secret if each not in " \"'`\\<>")


q, sh = json.dumps, shlex.quote

# Each takes a name and a secret. Those in REWRITTEN hold the secret in another form.
FILES = {
    "env": lambda n, s: f"DEBUG=1\n{upper(n)}={s}\nPORT=80\n",
    "env quoted": lambda n, s: f"{upper(n)}={q(s)} # rotate in May\n",
    "env commented out": lambda n, s: f"# {upper(n)}={s}\n",
    "env of several lines": lambda n, s: f'{upper(n)}="first\n{q(s)[1:]}\nPORT=80\n',
    "shell": lambda n, s: f"#!/bin/sh\nexport {upper(n)}={sh(s)}\nexec app\n",
    "fish": lambda n, s: f"set -gx {upper(n)} {sh(s)}\n",
    "powershell": lambda n, s: f"$env:{upper(n)} = '{s.replace(chr(39), chr(39) * 2)}'\n",
    "make": lambda n, s: f"{upper(n)} ?= {s}\nall:\n",
    "systemd": lambda n, s: f"[Service]\nEnvironment={q(f'{upper(n)}={s}')}\n",
    "yaml": lambda n, s: dump({"db": {"host": "h", snake(n): s, "port": 5432}}),
    "yaml flow": lambda n, s: dump({"db": {camel(n): s, "port": 1}}, default_flow_style=True, default_style='"'),
    "yaml literal": lambda n, s: f"db:\n  {snake(n)}: |\n    first line\n\n    {s}\n  port: 1\n",
    "yaml folded": lambda n, s: f"- {camel(n)}: >-\n    {s}\n    {s[::-1]}\n- port: 1\n",
    "yaml next line": lambda n, s: f"{snake(n)}:\n  {q(s)}\nport: 1\n",
    "json": lambda n, s: q({"user": "me", camel(n): s, "port": 1}),
    "json indented": lambda n, s: q({"db": {snake(n): s}}, indent=2),
    "json pairs": lambda n, s: q([{"name": "A", "value": "1"}, {"name": upper(n), "value": s}], indent=2),
    "docker inspect": lambda n, s: q({"Env": ["A=1", f"{upper(n)}={s}"]}, indent=4),
    "toml": lambda n, s: tomlkit.dumps({"db": {snake(n): s, "port": 1}}),
    "toml multiline": lambda n, s: f'{snake(n)} = """\n{q(s)[1:-1]}\n"""\n',
    "ini": lambda n, s: f"[db]\nuser = me\n{snake(n)} = {s}\nport = 1\n",
    "properties": lambda n, s: f"spring.datasource.{dashed(n)}={s}\nserver.port=80\n",
    "properties continued": lambda n, s: f"app.{camel(n)}=first1\\\n    {s}\nserver.port=80\n",
    "xml": lambda n, s: f"<server>\n  <{camel(n)}>{escape(s)}</{camel(n)}>\n</server>\n",
    "xml cdata": lambda n, s: f"<{camel(n)}>\n  <![CDATA[{s}]]>\n</{camel(n)}>\n",
    "xml attribute": lambda n, s: f"<user name='me' {camel(n)}={quoteattr(s)}/>\n",
    "xml pair": lambda n, s: f'<add key="{camel(n)}" value={quoteattr(s)} />\n',
    "xml property": lambda n, s: f"<property>\n <name>fs.{camel(n)}</name>\n <value>{escape(s)}</value>\n</property>\n",
    "plist": lambda n, s: f"<key>{upper(n)}</key>\n<string>{escape(s)}</string>\n",
    "hcl": lambda n, s: f'provider "x" {{\n  region     = "eu"\n  {snake(n)}   = {q(s)}\n}}\n',
    "hcl variable": lambda n, s: f'variable "{snake(n)}" {{\n  type    = string\n  default = {q(s)}\n}}\n',
    "hcl heredoc": lambda n, s: f"{snake(n)} = <<-EOT\n  {s}\nEOT\n",
    "dockerfile": lambda n, s: f"FROM scratch\nENV {upper(n)} {s}\nEXPOSE 80\n",
    "dockerfile pairs": lambda n, s: f"ENV A=1 {upper(n)}={q(s)} \\\n    B=2\n",
    "compose": lambda n, s: dump({"services": {"db": {"environment": ["A=1", f"{upper(n)}={s}"]}}}),
    "kubernetes env": lambda n, s: dump({"env": [{"name": upper(n), "value": s}, {"name": "A", "value": "1"}]}),
    "kubernetes env reversed": lambda n, s: dump({"env": [{"value": s, "name": upper(n)}]}),
    "kubernetes secret": lambda n, s: dump({"kind": "Secret", "metadata": {"name": "a"}, "stringData": {"url": s}}),
    "connection string": lambda n, s: f"Server=db;User Id=me;Password={{{s.replace('}', '}}')}}};Encrypt=true\n",
    "pgpass": lambda n, s: f"db.example.com:5432:app:me:{s}\n",
    "header": lambda n, s: f"GET / HTTP/1.1\nX-{dashed(n).title()}: {s}\nAccept: */*\n",
    "authorization": lambda n, s: f"> Authorization: SSWS {s}\n",
    "python": lambda n, s: f"{upper(n)} = {s!r}\n",
    "python call": lambda n, s: f"db = connect(user='me', {snake(n)}={s!r}, port=1)\n",
    "python dict": lambda n, s: repr({"user": "me", snake(n): s}),
    "typescript": lambda n, s: f"const {camel(n)}: string = {q(s)};\n",
    "go": lambda n, s: f"\t{camel(n)} := {q(s)}\n",
    "php": lambda n, s: f"  '{snake(n)}' => {s!r},\n",
    "csv": lambda n, s: f'user,{snake(n)},port\nme,"{s.replace(chr(34), chr(34) * 2)}",1\n',
}
COMMANDS = {
    "assignment": lambda n, s: f"{upper(n)}={sh(s)} app serve",
    "option": lambda n, s: f"app --{dashed(n)} {sh(s)} --port 1",
    "option with sign": lambda n, s: f"app --{dashed(n)}={sh(s)} --port 1",
    "docker": lambda n, s: f"docker run -e {upper(n)}={sh(s)} app",
    "mysql": lambda n, s: f"mysql -u root -p{sh(s)} app",
    "curl user": lambda n, s: f"curl -s -u {sh('me:' + s)} https://example.com",
    "curl header": lambda n, s: f"curl -H {sh(f'X-Api-Key: {s}'.replace(chr(39), ''))} https://example.com",
    "heredoc": lambda n, s: f"cat > .env <<'EOF'\nA=1\n{upper(n)}={s}\nEOF",
    "echo": lambda n, s: f"echo {sh(f'{upper(n)}={bare(s)} x')} >> .env",
}
REWRITTEN = {
    "url": (bare, lambda n, s: f"DATABASE_URL=postgres://me:{s}@db:5432/app?sslmode=require\n"),
    "url escaped": (lambda s: quote(s, safe=""), lambda n, s: f"url: amqp://me:{s}@mq/vhost\n"),
    "query": (lambda s: quote(s, safe=""), lambda n, s: f"GET https://example.com/a?page=1&{snake(n)}={s}&b=2\n"),
    "go dsn": (bare, lambda n, s: f"source me:{s}@tcp(db:3306)/app\n"),
    "netrc": (bare, lambda n, s: f"machine example.com\n  login me\n  password {s}\n"),
    "log line": (bare, lambda n, s: f"12:00:01 INFO connecting user=me {snake(n)}={s} port=1\n"),
    "kubectl": (in_base64, lambda n, s: dump({"apiVersion": "v1", "data": {"url": s}, "kind": "Secret"})),
    "docker auth": (in_base64, lambda n, s: q({"auths": {"example.com": {"auth": s}}}, indent=1)),
    "npmrc": (in_base64, lambda n, s: f"//example.com/:_auth={s}\n"),
    "laravel": (in_base64, lambda n, s: f"APP_KEY=base64:{s}\n"),
}


def each_line(change):
    return lambda text: "".join(change(number, line) for number, line in enumerate(text.splitlines(True), 98))


VIEWS = {
    "as it is": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "byte order mark": lambda text: "\ufeff" + text,
    "cat -n": each_line(lambda number, line: f"{number:6}\t{line}"),
    "Read tool": each_line(lambda number, line: f"{number:6}→{line}"),
    "grep -n": each_line(lambda number, line: f"{number}:{line}"),
    "grep -rn": each_line(lambda number, line: f"deploy/my-app.conf:{number}:{line}"),
    "grep -r": each_line(lambda number, line: f"./config/app.cfg:{line}"),
    "diff": lambda text: "--- a/f\n+++ b/f\n@@ -0,0 +1 @@\n" + each_line(lambda _, line: f"+{line}")(text),
    "removed": each_line(lambda _, line: f"-{line}"),
    "Korean around it": lambda text: f"설정 파일입니다.\n```\n{text}\n```\n끝",
    "in JSON": lambda text: q({"path": "f", "content": text}),
    "in JSON twice": lambda text: q({"body": q({"content": text})}),
    "in a repr": lambda text: f"Result(stdout={text!r}, code=0)",
}


def example_from(random):
    """A label, a secret, the text that holds it, and whether that text is a shell command."""
    name, secret = random.choice(NAMES), secret_from(random)
    kind = random.choice([*FILES, *COMMANDS, *REWRITTEN])
    if kind in COMMANDS and random.random() < 0.6:
        return kind, secret, COMMANDS[kind](name, secret), True
    if kind in REWRITTEN:
        secret = REWRITTEN[kind][0](secret)
    write = FILES.get(kind) or COMMANDS.get(kind) or REWRITTEN[kind][1]
    view = random.choice(list(VIEWS))
    return f"{kind}, {view}", secret, VIEWS[view](write(name, secret)), False


def leaked(secret, output):
    return next((secret[i : i + 8] for i in range(len(secret) - 7) if secret[i : i + 8] in output), None)
